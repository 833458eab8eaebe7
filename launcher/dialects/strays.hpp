// Looks for spawned ranks, which would otherwise be missing from a report without a trace.
#pragma once

#include <set>

#include "common/os/process_status.hpp"
#include "launcher/dialects/identity.hpp"

namespace jobmeter {

// Whether a rank's environment shows that MPI_Comm_spawn has started it, under Open MPI.
bool was_spawned(const Environment& environment);

// The same under hydra and srun.
bool was_spawned_by_pmi(const Environment& environment);

// Whether a rank's launcher can spawn at all.
bool serves_spawns(const Identity& identity, const Environment& environment);

// Whether these dynamic names of a program show that its own code has a call of MPI_Comm_spawn.
bool names_a_spawn(std::string_view names);

// Notices the children that hydra's mpiexec, or srun, starts for spawned ranks, on whichever node those run. Both
// collect such a child only at the job's end, so it may have ended before the look.
class LauncherWatch {
public:
    // `launcher` may also be a script or prefix around it.
    LauncherWatch(Kernel& kernel, pid_t launcher) : kernel_(&kernel), launcher_(launcher) {}

    void look();
    // Hydra starts no rank before it has started the proxies of all nodes.
    void a_rank_has_started();
    bool has_ended() const;
    // A name for each. One on several nodes has several if it had ended before it was seen.
    const std::set<std::string>& spawns() const { return spawns_; }

private:
    pid_t launcher_itself() const;
    void judge_child(pid_t launcher, pid_t child, const ProcessStatus& status);

    Kernel* kernel_;
    pid_t launcher_;
    std::string name_;  // unique; once `launcher_` is known to be the launcher itself
    std::set<pid_t> known_;
    bool knows_all_ = false, has_launched_ = false;
    std::set<std::string> spawns_;
};

// Open MPI's daemon on each node makes files for every job of its mpirun, wherever that job runs. Linux queues their
// names, so even the shortest is seen.
class OpenMpiJobs {
public:
    // From the environment of a rank that has not begun yet.
    explicit OpenMpiJobs(const Environment& environment);

    bool sees_all() const { return bool(names_); }
    // The numbers of those that came after the rank's own job, and since the last call.
    std::set<std::uint32_t> take_later_ones();

private:
    Fd names_;
    std::uint32_t own_job_ = 0;
};

// Notices the spawns of a node's measured ranks. The merge compares them with the spawned worlds that were measured.
class SpawnWatch {
public:
    explicit SpawnWatch(Kernel& kernel) : kernel_(kernel) {}

    void add_measured(const Identity& identity, pid_t pid);
    bool has_work() const { return !open_mpi_daemons_.empty() || !launchers_.empty() || !sought_.empty(); }
    // Returns what the record is to say, and has not said yet.
    std::vector<message::Note> look();

private:
    // One whose launcher is no ancestor of its ranks, since Slurm's daemon stands between them.
    struct Launch {
        std::string world, batch_job;
        Command wrapper;
    };

    void look_under_open_mpi(pid_t daemon);
    void find_launchers();
    void note_spawn(const std::string& name);

    Kernel& kernel_;
    std::set<std::string> worlds_, spawns_;
    std::set<pid_t> open_mpi_daemons_, known_ranks_;
    std::vector<OpenMpiJobs> open_mpi_jobs_;
    std::map<pid_t, LauncherWatch> launchers_;
    std::vector<Launch> sought_;
    std::vector<message::Note> notes_;
};

}  // namespace jobmeter
