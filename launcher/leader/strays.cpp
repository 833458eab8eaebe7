#include "launcher/leader/strays.hpp"

#include <algorithm>

#include "launcher/processes.hpp"

namespace jobmeter {
namespace {

bool is_hydra_proxy(Kernel& kernel, pid_t pid) {
    return status_of(kernel, pid).value_or(ProcessStatus{}).name.starts_with("hydra_");
}

// Hydra numbers its process groups, and the first is 0. A remote shell has the proxy's options too.
bool serves_a_spawn(Kernel& kernel, pid_t pid) {
    const Command words = command_of(kernel, pid);
    const auto option = std::find(words.begin(), words.end(), "--pgid");
    return words.end() - option > 1 && option[1] != "0";
}

}  // namespace

bool any_has_markers(Kernel& kernel, const std::vector<pid_t>& processes) {
    return std::ranges::any_of(processes, [&](pid_t pid) {
        return kernel.read_text(proc_file(pid, "maps")).value_or("").find("/libjobmeter.so") != std::string::npos;
    });
}

bool has_proxy_for_spawn(Kernel& kernel, pid_t mpiexec) {
    return std::ranges::any_of(children_of(kernel, mpiexec), [&](pid_t pid) { return serves_a_spawn(kernel, pid); });
}

void SpawnWatch::add_measured(const Identity& identity, pid_t pid) {
    known_ranks_.insert(pid);
    const bool is_new_world = worlds_measured_.insert(identity.world.id).second;
    const auto daemon = [&] { return launch_daemon_of(kernel_, pid, environment_of(kernel_, pid)); };
    if (identity.world.launcher == "openmpi" && is_new_world) open_mpi_daemons_.insert(daemon());
    if (identity.world.launcher != "hydra") return;
    const pid_t proxy = *proxies_measured_.insert(daemon()).first;
    const pid_t parent = status_of(kernel_, proxy).value_or(ProcessStatus{}).parent;
    if (status_of(kernel_, parent).value_or(ProcessStatus{}).name.starts_with("mpi")) hydra_launchers_.insert(parent);
}

void SpawnWatch::look() {
    for (const pid_t daemon : open_mpi_daemons_) look_under_open_mpi(daemon);
    for (const pid_t mpiexec : hydra_launchers_) look_under_hydra(mpiexec);
}

void SpawnWatch::look_under_open_mpi(pid_t daemon) {
    for (const pid_t child : children_of(kernel_, daemon)) {
        if (known_ranks_.contains(child)) continue;
        const Environment environment = environment_of(kernel_, child);
        const auto identity = identify_rank(kernel_, child, environment);
        if (identity) known_ranks_.insert(child);
        if (identity && environment.contains("OMPI_PARENT_PORT")) worlds_spawned_.insert(identity->world.id);
    }
}

// Each spawn gets proxies of its own, which mpiexec collects only at the job's end.
void SpawnWatch::look_under_hydra(pid_t mpiexec) {
    for (const pid_t child : children_of(kernel_, mpiexec)) {
        if (is_hydra_proxy(kernel_, child)) {
            proxies_seen_.insert(child);
        } else {
            spawned_elsewhere_ |= serves_a_spawn(kernel_, child);
        }
    }
}

bool SpawnWatch::saw_unmeasured_ranks() const {
    return spawned_elsewhere_ || !std::ranges::includes(worlds_measured_, worlds_spawned_) ||
           !std::ranges::includes(proxies_measured_, proxies_seen_);
}

}  // namespace jobmeter
