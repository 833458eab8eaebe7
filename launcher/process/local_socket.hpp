// Sockets between the processes of a node. A name that starts with '/' is a file, and any other is abstract.
#pragma once

#include "common/protocol/channel.hpp"

namespace jobmeter {

// Not open if nobody listens there. Both throw Error where there is no descriptor to be had.
Channel connect_to(const std::string& name);
// Not open if the name is taken.
Fd listen_at(const std::string& name);

}  // namespace jobmeter
