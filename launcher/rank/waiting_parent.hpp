// Where the leader would be killed when a rank ends, the wrapper stays as that rank's parent and outlives the leader.
// In a case that needs it, only a child returns from these functions. The caller waits for that child and for the
// leader, and ends as the child did.
#pragma once

#include "launcher/node/leader.hpp"

namespace jobmeter {

// A PID namespace ends with its first process. That process also adopts the leader, and a program that waits for all
// its children would then wait for ever.
void stay_if_first_of_container(Kernel& kernel, const LeaderTask& task);

// Slurm's proctrack/cgroup kills what is left of a step right after its last task on the node, before the last record
// can be written or a control restored.
bool is_in_cgroup_of_step(Kernel& kernel);

// For the one wrapper of a node that is about to start the leader, which is to listen at `listener`.
void stay_if_task_of_step(Kernel& kernel, const LeaderTask& task, Fd& listener);

}  // namespace jobmeter
