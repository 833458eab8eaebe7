// `jobmeter sweep`: the job at each value of the swept control and at the default, repeated in shuffled order.
#pragma once

#include "launcher/commands/run.hpp"

namespace jobmeter {

struct SweepRequest {
    std::string frequencies;
    unsigned repeats = 3;
    double max_slowdown_percent = 5, rest_of_node_w = 0;
};

// Skips the runs that `job`'s folder already has. Returns the exit status, and throws Error.
int run_sweep(const SweepRequest& request, const RunRequest& job);

}  // namespace jobmeter
