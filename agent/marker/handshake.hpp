// How the library gets its tables from the node's leader. It has no C++ runtime, so this half of the protocol is
// kept apart from agent/protocol.
#pragma once

#include "agent/marker/tables.hpp"

namespace jobmeter::marker {

// The leader's answer is one of these bytes, with the descriptors of the tables and of the core counters' groups.
constexpr char ticks_from_tsc = 'T', ticks_from_clock = 'C';

struct Grant {
    bool from_tsc;
    int tables;
    Id group_count;
    int groups[max_groups];
};

// False when this process does not run under jobmeter, or no leader answers in time.
bool ask_leader(Grant& grant);

}  // namespace jobmeter::marker
