#include "launcher/dialects/identity.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "launcher/dialects/launch_line.hpp"
#include "launcher/process/processes.hpp"
#include "launcher/process/program.hpp"

namespace jobmeter {
namespace {

struct Dialect {
    const char* launcher;
    const char* sign;  // the variable that only its ranks have
    std::vector<const char*> rank;
    const char *size, *local_size;
    std::vector<const char*> job_id;
    std::vector<const char*> salt;  // is hashed into the id, as it may be a key
    const char* unique_with;        // the variable with which no two launches have the same id
};

// In this order: a rank also inherits the variables of the Slurm step or batch script in which its launcher runs.
const std::vector<Dialect>& dialects() {
    // clang-format off
    static const std::vector<Dialect> table = {
        {"openmpi", "OMPI_COMM_WORLD_RANK", {"OMPI_COMM_WORLD_RANK"}, "OMPI_COMM_WORLD_SIZE",
         "OMPI_COMM_WORLD_LOCAL_SIZE", {"PMIX_NAMESPACE"}, {"OMPI_MCA_orte_precondition_transports", "SLURM_JOB_ID"},
         "PMIX_NAMESPACE"},
        {"hydra", "MPI_LOCALNRANKS", {"PMI_RANK", "PMI_ID"}, "PMI_SIZE", "MPI_LOCALNRANKS", {},
         {"I_MPI_HYDRA_UUID", "HYDRA_BSTRAP_PGID", "PMI_SIZE", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"},
         "I_MPI_HYDRA_UUID"},
        {"pals", "PALS_RANKID", {"PALS_RANKID"}, "PMI_SIZE", "PALS_LOCAL_SIZE", {"PALS_APID"}, {}, "PALS_APID"},
        {"flux", "FLUX_TASK_RANK", {"FLUX_TASK_RANK"}, "FLUX_JOB_SIZE", "", {"FLUX_JOB_ID"}, {"FLUX_JOB_ID"},
         "FLUX_JOB_ID"},
        // Nothing of srun's own connections, which differ between the parts of a heterogeneous step.
        {"slurm", "SLURM_STEP_ID", {"SLURM_PROCID"}, "SLURM_STEP_NUM_TASKS", "", {"SLURM_JOB_ID", "SLURM_STEP_ID"},
         {"SLURM_RESTART_COUNT", "SLURM_CLUSTER_NAME"}, "SLURM_JOB_ID"},
        {"pmix", "PMIX_RANK", {"PMIX_RANK"}, "", "", {"PMIX_NAMESPACE"}, {}, ""},
        {"pmi", "PMI_RANK", {"PMI_RANK"}, "PMI_SIZE", "", {},
         {"PMI_JOBID", "PMI_KVSNAME", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}, ""},
    };
    // clang-format on
    return table;
}

std::vector<std::string> values_of(const Environment& environment, const std::vector<const char*>& names) {
    std::vector<std::string> values;
    for (const char* name : names) {
        if (const auto found = environment.find(name); found != environment.end()) values.push_back(found->second);
    }
    return values;
}

std::optional<int> number_in(const Environment& environment, const std::vector<const char*>& names) {
    const std::vector<std::string> values = values_of(environment, names);
    const auto number = values.empty() ? std::nullopt : parse_integer<int>(values[0]);
    return number >= 0 ? number : std::nullopt;
}

const Dialect* dialect_of(const Environment& environment) {
    for (const Dialect& dialect : dialects()) {
        if (environment.contains(dialect.sign) && number_in(environment, dialect.rank)) return &dialect;
    }
    return nullptr;
}

struct Lineage {
    pid_t top;     // the process that the launcher started: the rank itself, or a script around it
    pid_t daemon;  // its parent
};

Lineage lineage_of(Kernel& kernel, pid_t pid, const Environment& environment, const Dialect& dialect) {
    for (const pid_t ancestor : ancestors_of(kernel, pid)) {
        if (is_launch_daemon(name_of(kernel, ancestor))) return {pid, ancestor};
        const Environment above = environment_of(kernel, ancestor);
        const bool is_same_rank =
            dialect_of(above) == &dialect && values_of(above, dialect.rank) == values_of(environment, dialect.rank);
        // A container's first process hides its environment, and is no launcher.
        if (!is_same_rank) return {pid, ancestor == 1 ? 0 : ancestor};
        pid = ancestor;
    }
    return {pid, 0};
}

// MPICH gives ranks no job id, but all proxies of a job have the same address of mpiexec on their command lines.
std::vector<std::string> hydra_job_id(Kernel& kernel, pid_t proxy) {
    const Command words = command_of(kernel, proxy);
    std::vector<std::string> id;
    for (size_t at = 1; at + 1 < words.size(); ++at) {
        if (words[at] == "--control-port" || words[at] == "--pgid") id.push_back(words[at + 1]);
    }
    return id.size() == 2 ? id : std::vector<std::string>{};
}

}  // namespace

std::optional<Identity> identify_rank(Kernel& kernel, pid_t pid, const Environment& environment) {
    const Dialect* dialect = dialect_of(environment);
    if (!dialect) return std::nullopt;
    Identity identity{
        .world = {.launcher = dialect->launcher, .size = number_in(environment, {dialect->size}).value_or(0)},
        .rank = *number_in(environment, dialect->rank),
        .local_size = number_in(environment, {dialect->local_size}).value_or(0),
        .id_may_repeat = !environment.contains(dialect->unique_with)};
    if (identity.world.launcher == "slurm")
        identity.local_size = static_cast<int>(split(value_of(environment, "SLURM_GTIDS"), ',').size());
    if (identity.world.size == 1) identity.local_size = 1;

    std::vector<std::string> id = values_of(environment, dialect->job_id), salt = values_of(environment, dialect->salt);
    if (identity.id_may_repeat) {
        const Lineage lineage = lineage_of(kernel, pid, environment, *dialect);
        if (identity.world.launcher == "hydra") id = hydra_job_id(kernel, lineage.daemon);
        // No other node has to arrive at the same id, so a process of this one can make it unique.
        const bool is_all_here = identity.world.size > 0 && identity.local_size == identity.world.size;
        const std::string process = unique_name_of(kernel, identity.world.size == 1 ? lineage.top : lineage.daemon);
        if (is_all_here && !process.empty()) {
            salt.insert(salt.end(), {host_name(), own_pid_namespace(), process});
            identity.id_may_repeat = false;
        }
    }
    identity.world.id = id.empty() ? fmt::format("{}-{}", dialect->launcher, identity.world.size)
                                   : as_file_name(fmt::format("{}", fmt::join(id, ".")));
    if (!salt.empty()) identity.world.id += "-" + hash_hex(fmt::format("{}", fmt::join(salt, " "))).substr(0, 10);
    return identity;
}

pid_t launch_daemon_of(Kernel& kernel, pid_t pid, const Environment& environment) {
    const Dialect* dialect = dialect_of(environment);
    return dialect ? lineage_of(kernel, pid, environment, *dialect).daemon : 0;
}

bool has_only_inherited_its_rank(Kernel& kernel, pid_t pid) {
    for (const pid_t ancestor : ancestors_of(kernel, pid)) {
        const std::string name = name_of(kernel, ancestor);
        if (name == "pbs_mom" || name == "sbatchd") return true;
        if (!is_launch_daemon(name)) continue;
        const Command title = command_of(kernel, ancestor);  // "slurmstepd: [77.batch]"
        return !title.empty() && title[0].find(".batch") != std::string::npos;
    }
    return false;
}

bool is_launch_daemon(std::string_view name) {
    constexpr std::string_view daemons[] = {"orted",      "prted", "hydra_pmi_proxy", "hydra_bstrap_pr",
                                            "slurmstepd", "palsd", "flux-shell"};
    return is_launcher_name(name) || std::ranges::count(daemons, name) > 0;
}

int status_without_program(const Identity& identity, int error) {
    constexpr int of_hydra = 255;
    return identity.world.launcher == "slurm"   ? error
           : identity.world.launcher == "hydra" ? of_hydra
           : error == ENOENT                    ? not_found_status
                                                : cannot_execute_status;
}

Command command_to_tell(const Identity& identity, const Command& command) {
    constexpr size_t most_bytes = 4096;
    Command told;
    size_t bytes = 0;
    for (const std::string& word : std::span(command).first(identity.rank == 0 ? command.size() : 0)) {
        bytes += word.size() + 1;
        told.push_back(bytes <= most_bytes ? word : "...");
        if (bytes > most_bytes) break;
    }
    return told;
}

Identity lone_process() {
    return {.world = {.id = random_hex(8), .launcher = "none", .size = 1, .provisional = true}, .local_size = 1};
}

}  // namespace jobmeter
