// How the library gets its tables from the node's leader. It has no C++ runtime, so this half of the protocol is
// kept apart from common/protocol.
#pragma once

#include "common/protocol/tables.hpp"

namespace jobmeter::marker {

struct Grant {
    bool from_tsc;
    int tables;
    Id group_count;
    int groups[max_groups];
};

// False when this process does not run under jobmeter, or no leader answers in time.
bool ask_leader(Grant& grant);

}  // namespace jobmeter::marker
