// `jobmeter sweep`: the job with each combination of controls and varied names, repeated in shuffled order.
#pragma once

#include "launcher/commands/sweep/plan.hpp"

namespace jobmeter {

// Skips the runs that `job`'s folder already has. Returns the exit status, and throws Error.
int run_sweep(const SweepRequest& request, const RunRequest& job);

}  // namespace jobmeter
