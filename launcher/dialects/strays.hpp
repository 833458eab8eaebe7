// Looks for spawned ranks, which would otherwise be missing from a report without a trace.
#pragma once

#include <set>

#include "launcher/dialects/identity.hpp"

namespace jobmeter {

// Whether a rank's environment shows that MPI_Comm_spawn has started it. Only Open MPI's does.
bool was_spawned(const Environment& environment);

// Notices that hydra's mpiexec has started a proxy, on any node, for spawned ranks.
class HydraWatch {
public:
    // `launcher` is mpiexec, or a script or prefix around it.
    HydraWatch(Kernel& kernel, pid_t launcher) : kernel_(&kernel), launcher_(launcher) {}

    void look();
    // Those on this node, for spawned ranks or not. mpiexec collects them only at the job's end, so none is missed.
    const std::set<pid_t>& local_proxies() const { return local_proxies_; }
    bool saw_a_spawn() const { return spawned_here_ || spawned_elsewhere_; }
    bool saw_a_spawn_elsewhere() const { return spawned_elsewhere_; }

private:
    Kernel* kernel_;
    pid_t launcher_;
    std::set<pid_t> known_, local_proxies_;
    bool spawned_here_ = false, spawned_elsewhere_ = false;
};

// Notices ranks that measured ones spawn, and that start without the wrapper.
class SpawnWatch {
public:
    explicit SpawnWatch(Kernel& kernel) : kernel_(kernel) {}

    void add_measured(const Identity& identity, pid_t pid);
    bool has_work() const { return !open_mpi_daemons_.empty() || !hydras_.empty(); }
    void look();
    bool saw_unmeasured_ranks() const;

private:
    void look_under_open_mpi(pid_t daemon);

    Kernel& kernel_;
    std::set<pid_t> open_mpi_daemons_, known_ranks_, proxies_measured_;
    std::set<std::string> worlds_measured_, worlds_spawned_;
    std::map<pid_t, HydraWatch> hydras_;
};

}  // namespace jobmeter
