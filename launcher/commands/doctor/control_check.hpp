#pragma once

#include <vector>

#include "common/protocol/controls.hpp"
#include "common/record/missing.hpp"

namespace jobmeter {

// All that would refuse the control to this user, in this cpuset. It asks the agent that a job would get.
std::vector<Obstacle> ask_for_obstacles(const Control& control, bool node_agent_is_passed_over);

}  // namespace jobmeter
