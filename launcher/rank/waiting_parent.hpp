// Where the leader would be killed when a rank ends, the wrapper stays as that rank's parent and outlives the leader.
#pragma once

#include "launcher/node/leader.hpp"

namespace jobmeter {

// Slurm's proctrack/cgroup kills what is left of a step right after its last task on the node, before the last record
// can be written or a control restored.
bool is_in_cgroup_of_step(Kernel& kernel);

// Only a child returns in the two cases below. The caller waits for it and for the leader, and ends as the child did.
// - A PID namespace ends with its first process. That process also adopts the leader, and a program that waits for
//   all its children would then wait for ever.
// - The wrapper is a task in the cgroup of a step. Any task may be the last, and only the last waits for the leader.
void stay_if_the_leader_needs_it(Kernel& kernel, const LeaderTask& task);

}  // namespace jobmeter
