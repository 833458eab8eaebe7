/* What starter.c and `jobmeter exec` agree on. */
#pragma once

/* The starter puts this before LD_PRELOAD's entry in the environment, and the wrapper takes it off again. Those
 * libraries are for the program: they may need its symbols in order to load, and would do their work twice. */
#define JOBMETER_HIDDEN "JOBMETER_HIDDEN_"
