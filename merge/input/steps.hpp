// Puts a run's launches, and the stretches of its script between them, in order.
#pragma once

#include "merge/input/run.hpp"

namespace jobmeter::merge {

// Fills in the run's steps and rounds, and says what time they lack. Its ranks and sockets must be listed.
void find_steps(Run& run);

}  // namespace jobmeter::merge
