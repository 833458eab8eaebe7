// Looks for what would otherwise be missing from a report without a trace.
#pragma once

#include <set>

#include "launcher/identity.hpp"

namespace jobmeter {

// Whether one of these processes has loaded the marker library.
bool any_has_markers(Kernel& kernel, const std::vector<pid_t>& processes);

// Whether hydra's mpiexec has started a proxy, on any node, for spawned ranks.
bool has_proxy_for_spawn(Kernel& kernel, pid_t mpiexec);

// Notices ranks that measured ones spawn, and that start without the wrapper.
class SpawnWatch {
public:
    explicit SpawnWatch(Kernel& kernel) : kernel_(kernel) {}

    void add_measured(const Identity& identity, pid_t pid);
    void look();
    bool saw_unmeasured_ranks() const;

private:
    void look_under_open_mpi(pid_t daemon);
    void look_under_hydra(pid_t mpiexec);

    Kernel& kernel_;
    std::set<pid_t> open_mpi_daemons_, hydra_launchers_, known_ranks_;
    std::set<std::string> worlds_measured_, worlds_spawned_;
    std::set<pid_t> proxies_measured_, proxies_seen_;
    bool spawned_elsewhere_ = false;
};

}  // namespace jobmeter
