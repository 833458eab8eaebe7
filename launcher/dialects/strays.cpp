#include "launcher/dialects/strays.hpp"

#include <sys/inotify.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "launcher/dialects/launch_line.hpp"
#include "launcher/process/processes.hpp"

namespace jobmeter {
namespace {

// Hydra numbers its process groups, and the first is 0. A remote shell has the proxy's options too.
std::optional<int> process_group_of(Kernel& kernel, pid_t proxy) {
    const Command words = command_of(kernel, proxy);
    const auto option = std::find(words.begin(), words.end(), "--pgid");
    return parse_integer<int>(words.end() - option > 1 ? option[1]
                                                       : value_of(environment_of(kernel, proxy), "HYDRA_BSTRAP_PGID"));
}

bool is_launcher(const ProcessStatus& status) { return !status.is_plain_fork && is_launcher_name(status.name); }

}  // namespace

bool was_spawned(const Environment& environment) { return environment.contains("OMPI_PARENT_PORT"); }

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
            process_group_of(*kernel_, children[0]))
            return pid;
        pid = children[0];
    }
}

void LauncherWatch::look() {
    const pid_t launcher = launcher_itself();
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
        // A site's script of the same name has one thread.
        if (const auto own = status_of(*kernel_, launcher); own && own->name == "srun") {
            spawned_elsewhere_ |= status->name == "srun" && own->threads > 1;
        } else {
            judge_child_of_hydra(child, *status);
        }
    }
    has_launched_ |= saw_first_proxies_ && knows_all_ && known_.size() == known_before;
}

void LauncherWatch::judge_child_of_hydra(pid_t child, const ProcessStatus& status) {
    const bool is_here = status.name.starts_with("hydra_");
    if (is_here) local_proxies_.insert(child);
    const std::optional<int> group = process_group_of(*kernel_, child);
    saw_first_proxies_ |= group == 0;
    // One that has ended has no words left.
    (is_here ? spawned_here_ : spawned_elsewhere_) |= group ? *group > 0 : has_launched_ && status.has_ended();
}

void LauncherWatch::a_rank_has_started() {
    if (has_launched_) return;
    look();
    has_launched_ |= knows_all_;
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

bool OpenMpiJobs::saw_a_later_one() {
    constexpr std::string_view prefix_of_version_4 = "smlockseg-";
    constexpr int bits_of_one_mpirun = 16;
    char events[4096];
    for (ssize_t size = 0; !saw_a_later_one_ && (size = read(names_.get(), events, sizeof events)) > 0;) {
        inotify_event event{};
        for (const char* at = events; at < events + size; at += sizeof event + event.len) {
            std::memcpy(&event, at, sizeof event);
            std::string_view name = event.len ? at + sizeof event : "";
            if (name.starts_with(prefix_of_version_4)) name.remove_prefix(prefix_of_version_4.size());
            const std::uint32_t job = parse_integer<std::uint32_t>(name).value_or(0);
            saw_a_later_one_ |= job > own_job_ && job >> bits_of_one_mpirun == own_job_ >> bits_of_one_mpirun;
        }
    }
    return saw_a_later_one_;
}

void SpawnWatch::add_measured(const Identity& identity, pid_t pid) {
    known_ranks_.insert(pid);
    const World& world = identity.world;
    const bool is_new_world = worlds_measured_.insert(world.id).second;
    if (!is_new_world && world.launcher == "openmpi") return;
    if (identity.rank != 0 && world.launcher != "openmpi" && world.launcher != "hydra") return;
    const Environment environment = environment_of(kernel_, pid);
    if (!serves_spawns(identity, environment)) return;
    if (world.launcher == "openmpi") {
        if (open_mpi_jobs_.emplace_back(environment).sees_all()) {
            notes_.push_back({"spawns_watched", world.id});
        } else {
            open_mpi_daemons_.insert(launch_daemon_of(kernel_, pid, environment));
        }
        return;
    }
    if (world.launcher == "hydra") {
        const pid_t proxy = *proxies_measured_.insert(launch_daemon_of(kernel_, pid, environment)).first;
        const pid_t parent = status_of(kernel_, proxy).value_or(ProcessStatus{}).parent;
        if (is_launcher_name(name_of(kernel_, parent))) {
            hydras_.try_emplace(parent, kernel_, parent).first->second.a_rank_has_started();
            if (is_new_world) notes_.push_back({"spawns_watched", world.id});
            return;
        }
    }
    // A batch script runs on the first node, so the others are spared the search.
    if (const std::string id = value_of(environment, "SLURM_JOB_ID"); !id.empty() && identity.rank == 0)
        batch_job_ = {id, world.id};
}

void SpawnWatch::look() {
    for (const pid_t daemon : open_mpi_daemons_) look_under_open_mpi(daemon);
    for (auto& [mpiexec, hydra] : hydras_) hydra.look();
    if (batch_job_) look_in_batch_job();
}

void SpawnWatch::look_under_open_mpi(pid_t daemon) {
    for (const pid_t child : children_of(kernel_, daemon)) {
        if (known_ranks_.contains(child)) continue;
        const Environment environment = environment_of(kernel_, child);
        const auto identity = identify_rank(kernel_, child, environment);
        if (identity) known_ranks_.insert(child);
        if (identity && was_spawned(environment)) worlds_spawned_.insert(identity->world.id);
    }
}

void SpawnWatch::look_in_batch_job() {
    auto& launchers = batch_job_->launchers;
    if (!launchers) {
        launchers.emplace();
        for (const std::string& name : kernel_.list("/proc")) {
            const pid_t pid = parse_integer<pid_t>(name).value_or(0);
            if (pid > 0 && is_launcher(status_of(kernel_, pid).value_or(ProcessStatus{})) &&
                value_of(environment_of(kernel_, pid), "SLURM_JOB_ID") == batch_job_->id)
                launchers->emplace_back(kernel_, pid);
        }
        if (!launchers->empty()) notes_.push_back({"spawns_watched", batch_job_->world});
    }
    for (LauncherWatch& launcher : *launchers) launcher.look();
}

bool SpawnWatch::saw_a_spawn_out_of_reach() {
    return std::ranges::any_of(open_mpi_jobs_, &OpenMpiJobs::saw_a_later_one) ||
           std::ranges::any_of(hydras_, [](const auto& entry) { return entry.second.saw_a_spawn_elsewhere(); }) ||
           (batch_job_ && batch_job_->launchers &&
            std::ranges::any_of(*batch_job_->launchers, &LauncherWatch::saw_a_spawn));
}

bool SpawnWatch::awaits_ranks() const {
    return !std::ranges::includes(worlds_measured_, worlds_spawned_) ||
           std::ranges::any_of(hydras_, [&](const auto& entry) {
               return !std::ranges::includes(proxies_measured_, entry.second.local_proxies());
           });
}

std::vector<message::Note> SpawnWatch::take_notes(bool is_last) {
    std::vector<message::Note> notes = std::exchange(notes_, {});
    if (!has_told_of_a_spawn_ && saw_a_spawn_out_of_reach()) {
        has_told_of_a_spawn_ = true;
        notes.push_back({"launcher_spawned", ""});
    }
    if (is_last && awaits_ranks()) notes.push_back({"spawned_ranks", ""});
    return notes;
}

}  // namespace jobmeter
