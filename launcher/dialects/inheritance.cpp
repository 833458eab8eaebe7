#include "launcher/dialects/inheritance.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "launcher/process/processes.hpp"

namespace jobmeter {
namespace {

constexpr std::string_view batch_id_variables[] = {"SLURM_JOB_ID", "PBS_JOBID",  "LSB_JOBID",
                                                   "COBALT_JOBID", "OAR_JOB_ID", "PJM_JOBID"};

// Where a pid means the same process.
std::string own_pid_space(Kernel& kernel) {
    return hash_hex(kernel.read_text("/proc/sys/kernel/random/boot_id").value_or("") + host_name() +
                    own_pid_namespace());
}

// And not an allocation that the measured command has made for itself, as with salloc.
bool was_submitted(const Environment& environment) {
    return value_of(environment, "ENVIRONMENT") == "BATCH" || value_of(environment, "PBS_ENVIRONMENT") == "PBS_BATCH" ||
           (environment.contains("LSB_JOBID") && !environment.contains("LSB_INTERACTIVE"));
}

}  // namespace

std::vector<std::string> batch_ids(const Environment& environment) {
    std::vector<std::string> ids;
    for (const std::string_view variable : batch_id_variables) {
        for (auto entry = environment.lower_bound(variable);
             entry != environment.end() && entry->first.starts_with(variable); ++entry) {
            ids.push_back(entry->second);
        }
    }
    return ids;
}

// "SPACE PROCESS BATCH-ID..."
std::string describe_origin(Kernel& kernel, pid_t pid, const Environment& environment) {
    std::string origin = fmt::format("{} {}", own_pid_space(kernel), unique_name_of(kernel, pid));
    for (const std::string& id : batch_ids(environment)) origin += " " + id;
    return origin;
}

bool is_from_another_job(Kernel& kernel, std::string_view origin, const Environment& environment) {
    const std::vector<std::string_view> words = split(origin, ' ');
    if (words.size() < 2) return false;
    const auto pid = parse_integer<pid_t>(words[1].substr(0, words[1].find('.')));
    const bool shows_processes = !unique_name_of(kernel, getpid()).empty();
    if (pid && shows_processes && words[0] == own_pid_space(kernel) && unique_name_of(kernel, *pid) != words[1])
        return true;
    // A rank that a remote shell has started may have no id at all.
    const auto is_new = [&](std::string_view variable) {
        const std::string id = value_of(environment, variable);
        return !id.empty() && std::find(words.begin() + 2, words.end(), id) == words.end();
    };
    const bool had_one = words.size() > 2;
    return std::ranges::any_of(batch_id_variables, is_new) && (had_one || was_submitted(environment));
}

}  // namespace jobmeter
