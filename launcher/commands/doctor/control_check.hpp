#pragma once

#include <vector>

#include "common/record/missing.hpp"

namespace jobmeter {

// All that would refuse --uncore-frequency to this user, in this cpuset. It asks the agent that a job would get.
std::vector<Obstacle> ask_for_frequency_obstacles(bool node_agent_is_passed_over);

}  // namespace jobmeter
