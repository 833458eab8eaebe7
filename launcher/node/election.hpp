// The ranks of a node find each other by an abstract socket, which needs no folder. The first to bind it forks the
// leader.
#pragma once

#include <functional>

#include "common/protocol/channel.hpp"

namespace jobmeter {

constexpr const char* leader_name = "jobmeter-leader";

std::string leader_address(std::string_view run);

// Not open if nobody listens there.
Channel connect_to_leader(const std::string& address);

// If this process wins the election, `lead` runs in a detached grandchild that holds nothing but the listening
// socket. The channel is not open where another process has won and does not listen yet.
Channel connect_or_elect(const std::string& address, const std::function<void(Fd listener)>& lead);

}  // namespace jobmeter
