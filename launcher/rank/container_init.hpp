// A PID namespace ends with its first process, and takes the leader with it. That first process also adopts the
// leader, and a program that waits for all its children would then wait for ever.
#pragma once

#include "launcher/dialects/identity.hpp"

namespace jobmeter {

// Where this process is, or stands for, the first of its namespace, only a child returns. The caller stays as its
// parent, waits for the leader at this address too, and ends as the child did.
void keep_container_alive(Kernel& kernel, bool is_rank, const std::string& leader);

}  // namespace jobmeter
