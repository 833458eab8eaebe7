#include "launcher/identity.hpp"

#include <fmt/format.h>

#include "launcher/processes.hpp"
#include "launcher/run_folder.hpp"

namespace jobmeter {
namespace {

struct Dialect {
    const char* launcher;
    const char* sign;  // the variable that only its ranks have
    std::vector<const char*> rank;
    const char *size, *local_size;
    std::vector<const char*> job_id;
    std::vector<const char*> salt;  // makes the id unique, and is hashed, as it may be a key
};

// In this order: a rank also inherits the variables of the Slurm step or batch script in which its launcher runs.
const std::vector<Dialect>& dialects() {
    // clang-format off
    static const std::vector<Dialect> table = {
        {"openmpi", "OMPI_COMM_WORLD_RANK", {"OMPI_COMM_WORLD_RANK"}, "OMPI_COMM_WORLD_SIZE",
         "OMPI_COMM_WORLD_LOCAL_SIZE", {"PMIX_NAMESPACE"}, {"OMPI_MCA_orte_precondition_transports", "SLURM_JOB_ID"}},
        {"hydra", "MPI_LOCALNRANKS", {"PMI_RANK", "PMI_ID"}, "PMI_SIZE", "MPI_LOCALNRANKS", {}, {}},
        {"pals", "PALS_RANKID", {"PALS_RANKID"}, "PMI_SIZE", "PALS_LOCAL_SIZE", {"PALS_APID"}, {}},
        {"flux", "FLUX_TASK_RANK", {"FLUX_TASK_RANK"}, "FLUX_JOB_SIZE", "", {"FLUX_JOB_ID"}, {"FLUX_JOB_ID"}},
        {"slurm", "SLURM_STEP_ID", {"SLURM_PROCID"}, "SLURM_STEP_NUM_TASKS", "", {"SLURM_JOB_ID", "SLURM_STEP_ID"},
         {"SLURM_RESTART_COUNT", "SLURM_SRUN_COMM_PORT"}},
        {"pmix", "PMIX_RANK", {"PMIX_RANK"}, "", "", {"PMIX_NAMESPACE"}, {}},
        {"pmi", "PMI_RANK", {"PMI_RANK"}, "PMI_SIZE", "", {}, {}},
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

// Hydra gives ranks no job id, but all proxies of a job have the same address of mpiexec on their command lines.
std::vector<std::string> hydra_job_id(Kernel& kernel, pid_t pid) {
    for (int generation = 0; generation < 16 && pid > 1; ++generation) {
        pid = status_of(kernel, pid).value_or(ProcessStatus{}).parent;
        const std::string line = kernel.read_text(fmt::format("/proc/{}/cmdline", pid)).value_or("");
        const std::vector<std::string_view> words = split(line, '\0');
        if (words.empty() || !words[0].ends_with("pmi_proxy")) continue;
        std::vector<std::string> id;
        for (size_t at = 1; at + 1 < words.size(); ++at) {
            if (words[at] == "--control-port" || words[at] == "--pgid") id.emplace_back(words[at + 1]);
        }
        return id.size() == 2 ? id : std::vector<std::string>{};
    }
    return {};
}

}  // namespace

std::optional<Identity> identify_rank(Kernel& kernel, pid_t pid, const Environment& environment) {
    for (const Dialect& dialect : dialects()) {
        const auto rank = number_in(environment, dialect.rank);
        if (!environment.contains(dialect.sign) || !rank) continue;
        Identity identity{
            .world = {.launcher = dialect.launcher, .size = number_in(environment, {dialect.size}).value_or(0)},
            .rank = *rank,
            .local_size = number_in(environment, {dialect.local_size}).value_or(0)};
        if (const auto tasks = values_of(environment, {"SLURM_GTIDS"});
            identity.world.launcher == "slurm" && !tasks.empty()) {
            identity.local_size = static_cast<int>(split(tasks[0], ',').size());
        }
        const std::vector<std::string> id =
            identity.world.launcher == "hydra" ? hydra_job_id(kernel, pid) : values_of(environment, dialect.job_id);
        const std::vector<std::string> salt = values_of(environment, dialect.salt);
        identity.world.id = id.empty() ? fmt::format("{}-{}", dialect.launcher, identity.world.size)
                                       : as_file_name(fmt::format("{}", fmt::join(id, ".")));
        if (!salt.empty()) identity.world.id += "-" + hash_hex(fmt::format("{}", fmt::join(salt, " "))).substr(0, 6);
        return identity;
    }
    return std::nullopt;
}

Identity lone_process() {
    return {.world = {.id = random_hex(8), .launcher = "none", .size = 1, .provisional = true}, .local_size = 1};
}

}  // namespace jobmeter
