#pragma once

#include "common/record/record.hpp"
#include "launcher/process/host.hpp"

namespace jobmeter {

// For a run that starts now, as this process's user, in the batch job that the variables name.
record::JobFile new_job_file(std::string run, bool is_outer, Command command, record::Labels labels,
                             const Environment& environment);

}  // namespace jobmeter
