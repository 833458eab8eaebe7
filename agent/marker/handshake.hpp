// How the library gets its tables from the node's leader. It has no C++ runtime, so this half of the protocol is
// kept apart from agent/protocol.
#pragma once

#include "agent/marker/tables.hpp"

namespace jobmeter::marker {

// A leader listens at the abstract socket that the rank's variable names. For other network namespaces it has a file of
// the same name in this folder. A process whose environment was cleaned tries all such files, and then the abstract
// sockets that are named by the prefix and a number, of which each leader takes a free one.
constexpr const char *socket_folder = "/dev/shm/", *socket_prefix = "jobmeter-";
constexpr int numbered_sockets = 16;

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
