// Writes a session down as docs/records.md describes it.
#pragma once

#include "agent/sampling/session.hpp"

namespace jobmeter {

// What stays the same in all records of an agent.
struct RecordHeading {
    message::Start start;
    std::string kernel_release, boot_id;
    double marker_pair_ns = 0;
    HeldRanges held;
};

std::string write_record(Session& session, const SocketCounters& counters, const RecordHeading& heading,
                         std::uint64_t sequence, bool finished);

}  // namespace jobmeter
