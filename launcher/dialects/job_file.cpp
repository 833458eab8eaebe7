#include "launcher/dialects/job_file.hpp"

#include <pwd.h>
#include <unistd.h>

#include "common/os/clock.hpp"
#include "launcher/dialects/inheritance.hpp"

namespace jobmeter {
namespace {

constexpr std::pair<std::string record::JobFile::*, const char*> batch_variables[] = {
    {&record::JobFile::account, "SLURM_JOB_ACCOUNT"},     {&record::JobFile::account, "PBS_ACCOUNT"},
    {&record::JobFile::account, "LSB_PROJECT_NAME"},      {&record::JobFile::cluster, "SLURM_CLUSTER_NAME"},
    {&record::JobFile::partition, "SLURM_JOB_PARTITION"}, {&record::JobFile::partition, "PBS_QUEUE"},
    {&record::JobFile::partition, "LSB_QUEUE"},
};

// Not $USER, which su and containers leave as it was.
std::string own_user_name() {
    const passwd* entry = getpwuid(getuid());
    return entry ? entry->pw_name : std::to_string(getuid());
}

}  // namespace

record::JobFile new_job_file(std::string run, bool is_outer, Command command, record::Labels labels,
                             const Environment& environment) {
    record::JobFile job{.run = std::move(run), .is_outer = is_outer, .command = std::move(command)};
    job.start_unix_ns = clock_ns(CLOCK_REALTIME);
    job.user = own_user_name();
    job.labels = std::move(labels);
    for (const std::string& id : batch_ids(environment)) {
        if (job.batch_id.empty()) job.batch_id = id;
    }
    for (const auto& [fact, variable] : batch_variables) {
        if ((job.*fact).empty()) job.*fact = value_of(environment, variable);
    }
    return job;
}

}  // namespace jobmeter
