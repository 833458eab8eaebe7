// The outer form measures its own command like a rank, in case that is a serial program. Where real ranks appear it
// was a script.
#pragma once

#include "merge/input/run.hpp"

namespace jobmeter::merge {

// Moves the script out of the records' ranks into `run.script_parts`, except for the steps in which it ran a program
// with regions. Returns whether the run has real ranks; if not, it changes nothing.
bool set_script_apart(Run& run);

}  // namespace jobmeter::merge
