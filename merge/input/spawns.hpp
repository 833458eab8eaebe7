// Whether a run lacks ranks that its own ranks spawned.
#pragma once

#include "merge/input/run.hpp"

namespace jobmeter::merge {

// Needs the run's worlds.
void account_for_spawns(Run& run);

}  // namespace jobmeter::merge
