// Opens a rank's own counters, with the user's own rights. They start at the next exec, and threads and children
// inherit them.
#pragma once

#include "common/os/kernel.hpp"
#include "common/protocol/messages.hpp"
#include "common/protocol/request.hpp"

namespace jobmeter {

struct CoreCounters {
    CorePlan plan;
    std::vector<Fd> fds;  // in the plan's order
};

// `ranks` is the size of the launch, or 0 if that is unknown.
CoreCounters open_core_counters(Kernel& kernel, const std::vector<UserEvent>& own_events = {}, int ranks = 0);

// Nanoseconds on a CPU. Not open where perf is forbidden.
Fd open_cpu_clock(Kernel& kernel);

}  // namespace jobmeter
