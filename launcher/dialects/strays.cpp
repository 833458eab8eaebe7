#include "launcher/dialects/strays.hpp"

#include <algorithm>

#include "launcher/dialects/launch_line.hpp"
#include "launcher/process/processes.hpp"

namespace jobmeter {

bool was_spawned(const Environment& environment) { return environment.contains("OMPI_PARENT_PORT"); }

void HydraWatch::look() {
    pid_t mpiexec = launcher_;
    std::vector<pid_t> children = children_of(*kernel_, mpiexec);
    while (children.size() == 1 && is_launcher_name(name_of(*kernel_, children[0]))) {
        mpiexec = children[0];
        children = children_of(*kernel_, mpiexec);
    }
    const Command own_words = command_of(*kernel_, mpiexec);
    for (const pid_t child : children) {
        if (known_.contains(child)) continue;
        // One that is still a copy of mpiexec, or is just becoming another program, is looked at again.
        const Command words = command_of(*kernel_, child);
        if (words.empty() ? !unique_name_of(*kernel_, child).empty() : words == own_words) continue;
        known_.insert(child);
        const bool is_here = name_of(*kernel_, child).starts_with("hydra_");
        if (is_here) local_proxies_.insert(child);
        // Hydra numbers its process groups, and the first is 0. A remote shell has the proxy's options too.
        const auto option = std::find(words.begin(), words.end(), "--pgid");
        const bool is_for_a_spawn =
            (words.end() - option > 1 && option[1] != "0") ||
            parse_integer<int>(value_of(environment_of(*kernel_, child), "HYDRA_BSTRAP_PGID")) > 0;
        (is_here ? spawned_here_ : spawned_elsewhere_) |= is_for_a_spawn;
    }
}

void SpawnWatch::add_measured(const Identity& identity, pid_t pid) {
    known_ranks_.insert(pid);
    const bool is_new_world = worlds_measured_.insert(identity.world.id).second;
    const auto daemon = [&] { return launch_daemon_of(kernel_, pid, environment_of(kernel_, pid)); };
    if (identity.world.launcher == "openmpi" && is_new_world) open_mpi_daemons_.insert(daemon());
    if (identity.world.launcher != "hydra") return;
    const pid_t proxy = *proxies_measured_.insert(daemon()).first;
    const pid_t parent = status_of(kernel_, proxy).value_or(ProcessStatus{}).parent;
    if (is_launcher_name(name_of(kernel_, parent))) hydras_.try_emplace(parent, kernel_, parent);
}

void SpawnWatch::look() {
    for (const pid_t daemon : open_mpi_daemons_) look_under_open_mpi(daemon);
    for (auto& [mpiexec, hydra] : hydras_) hydra.look();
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

bool SpawnWatch::saw_unmeasured_ranks() const {
    return !std::ranges::includes(worlds_measured_, worlds_spawned_) ||
           std::ranges::any_of(hydras_, [&](const auto& entry) {
               return entry.second.saw_a_spawn_elsewhere() ||
                      !std::ranges::includes(proxies_measured_, entry.second.local_proxies());
           });
}

}  // namespace jobmeter
