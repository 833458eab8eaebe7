#include "launcher/dialects/strays.hpp"

#include <fmt/format.h>
#include <sys/inotify.h>

#include <algorithm>
#include <cstring>
#include <ranges>
#include <utility>

#include "launcher/dialects/launch_line.hpp"
#include "launcher/process/processes.hpp"

namespace jobmeter {
namespace {

constexpr int no_proxy = -1;

// Hydra numbers its process groups, and the first is 0. A remote shell has the proxy's options too.
int process_group_of(Kernel& kernel, pid_t proxy) {
    const Command words = command_of(kernel, proxy);
    const auto option = std::find(words.begin(), words.end(), "--pgid");
    return parse_integer<int>(words.end() - option > 1 ? option[1]
                                                       : value_of(environment_of(kernel, proxy), "HYDRA_BSTRAP_PGID"))
        .value_or(no_proxy);
}

bool is_launcher(const ProcessStatus& status) { return !status.is_plain_fork && is_launcher_name(status.name); }

}  // namespace

bool was_spawned(const Environment& environment) { return environment.contains("OMPI_PARENT_PORT"); }

bool was_spawned_by_pmi(const Environment& environment) {
    return value_of(environment, "PMI_SPAWNED") == "1" ||
           parse_integer<int>(value_of(environment, "HYDRA_BSTRAP_PGID")) > 0;
}

bool serves_spawns(const Identity& identity, const Environment& environment) {
    const std::string& launcher = identity.world.launcher;
    if (launcher == "slurm") return environment.contains("PMI_FD");  // with --mpi=pmi2
    return launcher != "none" && launcher != "flux";
}

bool names_a_spawn(std::string_view names) {
    const auto has = [&](std::string_view name) { return names.find(name) != std::string_view::npos; };
    // MPI's C++ bindings name every call in a program that merely includes them.
    return (has("MPI_Comm_spawn") && !has("_ZN3MPI")) || has("mpi_comm_spawn");
}

pid_t LauncherWatch::launcher_itself() const {
    for (pid_t pid = launcher_;;) {
        const std::vector<pid_t> children = children_of(*kernel_, pid);
        if (children.size() != 1 || !is_launcher(status_of(*kernel_, children[0]).value_or(ProcessStatus{})) ||
            process_group_of(*kernel_, children[0]) != no_proxy)
            return pid;
        pid = children[0];
    }
}

bool LauncherWatch::has_ended() const {
    const std::string name = unique_name_of(*kernel_, launcher_);
    return name.empty() || (!name_.empty() && name != name_);
}

void LauncherWatch::look() {
    if (has_ended()) return;
    const pid_t launcher = name_.empty() ? launcher_itself() : launcher_;
    const size_t known_before = known_.size();
    knows_all_ = true;
    for (const pid_t child : children_of(*kernel_, launcher)) {
        if (known_.contains(child)) continue;
        // One that is still a copy of the launcher, or is just becoming another program, is looked at again.
        const auto status = status_of(*kernel_, child);
        if (!status || status->is_plain_fork || (!status->has_ended() && command_of(*kernel_, child).empty())) {
            knows_all_ = false;
            continue;
        }
        known_.insert(child);
        judge_child(launcher, child, *status);
    }
    has_launched_ |= !name_.empty() && knows_all_ && known_.size() == known_before;
}

void LauncherWatch::judge_child(pid_t launcher, pid_t child, const ProcessStatus& status) {
    const ProcessStatus own = status_of(*kernel_, launcher).value_or(ProcessStatus{});
    const bool is_srun = own.name == "srun" && own.threads > 1;  // a site's script of that name has one thread
    const int group = is_srun ? no_proxy : process_group_of(*kernel_, child);
    if (name_.empty() && (is_srun || group != no_proxy)) name_ = unique_name_of(*kernel_, launcher_ = launcher);
    if (group > 0) spawns_.insert(fmt::format("{} group {}", name_, group));
    // One that has ended has no words left.
    if (is_srun ? status.name == "srun" : group == no_proxy && has_launched_ && status.has_ended())
        spawns_.insert(fmt::format("{} child {}", name_, child));
}

void LauncherWatch::a_rank_has_started() {
    if (has_launched_) return;
    look();
    has_launched_ |= !name_.empty() && knows_all_;
}

OpenMpiJobs::OpenMpiJobs(const Environment& environment) {
    // Version 5 names a job "prterun-HOST-PID@1", and gives each a folder. The jobs of a lasting `prte` are strangers.
    // Version 4 gives it a number, and each has files in PMIx's shared memory, unless that is switched off.
    const std::string name = value_of(environment, "PMIX_NAMESPACE");
    const size_t at = name.rfind('@');
    const bool has_folders = at != std::string::npos;
    const auto number = parse_integer<std::uint32_t>(name.substr(has_folders ? at + 1 : 0));
    const std::string folder = value_of(environment, has_folders ? "PMIX_SERVER_TMPDIR" : "PMIX_DSTORE_21_BASE_PATH");
    if (!number || folder.empty() || name.starts_with("prte-")) return;
    own_job_ = *number;
    names_ = Fd(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    if (inotify_add_watch(names_.get(), folder.c_str(), IN_CREATE) < 0) names_.reset();
}

std::set<std::uint32_t> OpenMpiJobs::take_later_ones() {
    constexpr std::string_view prefix_of_version_4 = "smlockseg-";
    constexpr int bits_of_one_mpirun = 16;
    std::set<std::uint32_t> jobs;
    char events[4096];
    for (ssize_t size = 0; (size = read(names_.get(), events, sizeof events)) > 0;) {
        inotify_event event{};
        for (const char* at = events; at < events + size; at += sizeof event + event.len) {
            std::memcpy(&event, at, sizeof event);
            std::string_view name = event.len ? at + sizeof event : "";
            if (name.starts_with(prefix_of_version_4)) name.remove_prefix(prefix_of_version_4.size());
            const std::uint32_t job = parse_integer<std::uint32_t>(name).value_or(0);
            if (job > own_job_ && job >> bits_of_one_mpirun == own_job_ >> bits_of_one_mpirun) jobs.insert(job);
        }
    }
    return jobs;
}

void SpawnWatch::add_measured(const Identity& identity, pid_t pid) {
    const World& world = identity.world;
    const bool is_first_here = worlds_.insert(world.id).second;
    if (!is_first_here && identity.rank != 0) return;
    const Environment environment = environment_of(kernel_, pid);
    if (!serves_spawns(identity, environment) || was_spawned_by_pmi(environment)) return;
    const pid_t daemon = launch_daemon_of(kernel_, pid, environment);
    const pid_t parent = status_of(kernel_, daemon).value_or(ProcessStatus{}).parent;
    if (world.launcher == "openmpi") {
        if (!is_first_here) return;
        if (open_mpi_jobs_.emplace_back(environment).sees_all()) {
            notes_.push_back({"spawns_watched", world.id});
        } else {
            open_mpi_daemons_.insert(daemon);
        }
    } else if (world.launcher == "hydra" && is_launcher_name(name_of(kernel_, parent))) {
        if (!is_first_here) return;
        launchers_.try_emplace(parent, kernel_, parent).first->second.a_rank_has_started();
        notes_.push_back({"spawns_watched", world.id});
    } else if (identity.rank == 0 && environment.contains("SLURM_JOB_ID")) {
        // A batch script runs on the first node, so the others are spared the search.
        sought_.push_back({world.id, value_of(environment, "SLURM_JOB_ID"), command_of(kernel_, pid)});
    }
}

std::vector<message::Note> SpawnWatch::look() {
    for (OpenMpiJobs& jobs : open_mpi_jobs_) {
        for (const std::uint32_t job : jobs.take_later_ones()) note_spawn(std::to_string(job));
    }
    for (const pid_t daemon : open_mpi_daemons_) look_under_open_mpi(daemon);
    if (!sought_.empty()) find_launchers();
    for (auto& [pid, launcher] : launchers_) {
        launcher.look();
        for (const std::string& name : launcher.spawns()) note_spawn(name);
    }
    std::erase_if(launchers_, [](const auto& entry) { return entry.second.has_ended(); });
    return std::exchange(notes_, {});
}

void SpawnWatch::note_spawn(const std::string& name) {
    if (spawns_.insert(name).second) notes_.push_back({"launcher_spawned", name});
}

void SpawnWatch::look_under_open_mpi(pid_t daemon) {
    for (const pid_t child : children_of(kernel_, daemon)) {
        if (known_ranks_.contains(child)) continue;
        const Environment environment = environment_of(kernel_, child);
        const auto identity = identify_rank(kernel_, child, environment);
        if (identity) known_ranks_.insert(child);
        if (identity && was_spawned(environment) && !worlds_.contains(identity->world.id))
            note_spawn(identity->world.id);
    }
}

void SpawnWatch::find_launchers() {
    std::multimap<std::string, pid_t> by_batch_job;
    for (const std::string& name : kernel_.list("/proc")) {
        const pid_t pid = parse_integer<pid_t>(name).value_or(0);
        if (is_launcher(status_of(kernel_, pid).value_or(ProcessStatus{})) &&
            process_group_of(kernel_, pid) == no_proxy)
            by_batch_job.emplace(value_of(environment_of(kernel_, pid), "SLURM_JOB_ID"), pid);
    }
    for (const Launch& launch : std::exchange(sought_, {})) {
        // Of several, those whose lines have the wrapper's arguments. Its own name may have been made a path.
        const auto arguments = launch.wrapper | std::views::drop(1);
        const auto [first, last] = by_batch_job.equal_range(launch.batch_job);
        for (auto one = first; one != last; ++one) {
            const Command line = command_of(kernel_, one->second);
            if (std::next(first) != last && std::ranges::search(line, arguments).empty()) continue;
            launchers_.try_emplace(one->second, kernel_, one->second);
            notes_.push_back({"spawns_watched", launch.world});
        }
    }
}

}  // namespace jobmeter
