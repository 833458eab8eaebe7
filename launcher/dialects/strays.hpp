// Looks for spawned ranks, which would otherwise be missing from a report without a trace.
#pragma once

#include <set>

#include "common/os/process_status.hpp"
#include "launcher/dialects/identity.hpp"

namespace jobmeter {

// Whether a rank's environment shows that MPI_Comm_spawn has started it. Only Open MPI's does.
bool was_spawned(const Environment& environment);

// Whether a rank's launcher can spawn at all.
bool serves_spawns(const Identity& identity, const Environment& environment);

// Whether these dynamic names of a program show that its own code has a call of MPI_Comm_spawn.
bool names_a_spawn(std::string_view names);

// Notices that hydra's mpiexec, or srun, has started a child for spawned ranks, on whichever node those run. Both
// collect such a child only at the job's end, so it may have ended before the look.
class LauncherWatch {
public:
    // `launcher` may also be a script or prefix around it.
    LauncherWatch(Kernel& kernel, pid_t launcher) : kernel_(&kernel), launcher_(launcher) {}

    void look();
    // Hydra starts no rank before it has started the proxies of all nodes.
    void a_rank_has_started();
    // Those of hydra on this node, for spawned ranks or not.
    const std::set<pid_t>& local_proxies() const { return local_proxies_; }
    bool saw_a_spawn() const { return spawned_here_ || spawned_elsewhere_; }
    bool saw_a_spawn_elsewhere() const { return spawned_elsewhere_; }

private:
    pid_t launcher_itself() const;
    void judge_child_of_hydra(pid_t child, const ProcessStatus& status);

    Kernel* kernel_;
    pid_t launcher_;
    std::set<pid_t> known_, local_proxies_;
    bool knows_all_ = false, saw_first_proxies_ = false, has_launched_ = false;
    bool spawned_here_ = false, spawned_elsewhere_ = false;
};

// Open MPI's daemon on each node makes files for every job of its mpirun, wherever that job runs. Linux queues their
// names, so even the shortest is seen.
class OpenMpiJobs {
public:
    // From the environment of a rank that has not begun yet.
    explicit OpenMpiJobs(const Environment& environment);

    bool sees_all() const { return bool(names_); }
    bool saw_a_later_one();

private:
    Fd names_;
    std::uint32_t own_job_ = 0;
    bool saw_a_later_one_ = false;
};

// Notices ranks that measured ones spawn, and that start without the wrapper.
class SpawnWatch {
public:
    explicit SpawnWatch(Kernel& kernel) : kernel_(kernel) {}

    void add_measured(const Identity& identity, pid_t pid);
    bool has_work() const { return !open_mpi_daemons_.empty() || !hydras_.empty() || batch_job_; }
    void look();
    // What the record is to say, and has not said yet. Until the last call, spawned ranks may yet come to this node.
    std::vector<message::Note> take_notes(bool is_last);

private:
    struct BatchJob {
        std::string id, world;
        std::optional<std::vector<LauncherWatch>> launchers;  // on this node, once they have been looked for
    };

    void look_under_open_mpi(pid_t daemon);
    void look_in_batch_job();
    bool saw_a_spawn_out_of_reach();
    bool awaits_ranks() const;

    Kernel& kernel_;
    std::set<pid_t> open_mpi_daemons_, known_ranks_, proxies_measured_;
    std::set<std::string> worlds_measured_, worlds_spawned_;
    std::vector<OpenMpiJobs> open_mpi_jobs_;
    std::map<pid_t, LauncherWatch> hydras_;
    std::optional<BatchJob> batch_job_;  // where Slurm's daemon stands between the launcher and the ranks
    std::vector<message::Note> notes_;
    bool has_told_of_a_spawn_ = false;
};

}  // namespace jobmeter
