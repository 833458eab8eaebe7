// Where the leader would be killed when a rank ends, the wrapper stays as that rank's parent and outlives the leader.
#pragma once

#include "launcher/node/leader.hpp"

namespace jobmeter {

// Only a child returns in the two cases below. The caller waits for it and for the leader, and ends as the child did.
// - A PID namespace ends with its first process. That process also adopts the leader, and a program that waits for
//   all its children would then wait for ever.
// - Slurm's proctrack/cgroup kills what is left of a step after its last task, before a control can be restored or
//   the last record written. The second alone is worth a parent only where the user asks for that.
void stay_if_the_leader_needs_it(Kernel& kernel, const LeaderTask& task);

}  // namespace jobmeter
