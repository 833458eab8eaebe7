// `jobmeter run` reaches the launches of a script through the environment, and a job that the script submits inherits
// that too. So such settings say where they come from, and mean nothing to another job.
#pragma once

#include "common/os/kernel.hpp"
#include "launcher/process/host.hpp"

namespace jobmeter {

// The ids that batch systems have given the job with this environment. A heterogeneous job has several.
std::vector<std::string> batch_ids(const Environment& environment);

// For Settings::origin.
std::string describe_origin(Kernel& kernel, pid_t pid, const Environment& environment);

// Whether the outer process is known to have ended, or this environment is that of another batch job.
bool is_from_another_job(Kernel& kernel, std::string_view origin, const Environment& environment);

}  // namespace jobmeter
