// Writes a session down as docs/records.md describes it.
#pragma once

#include "agent/sampling/session.hpp"

namespace jobmeter {

// What stays the same in all saves of a record.
struct RecordHeading {
    message::Start start;
    std::string kernel_release, boot_id;
    double marker_pair_ns = 0;
    HeldRanges held;
    std::map<std::string, double> power_limits;
    std::vector<CpuSet> numa_nodes;
    Nanoseconds earlier_cpu_time = 0;  // the agent's own, in a script's earlier steps
};

std::string write_record(Session& session, const SocketCounters& counters, const RecordHeading& heading,
                         std::uint64_t sequence, bool finished);

}  // namespace jobmeter
