// The ranks of a node and their marking processes, from their start to their end.
#pragma once

#include <list>

#include "launcher/dialects/identity.hpp"
#include "launcher/dialects/strays.hpp"
#include "launcher/node/agents.hpp"
#include "launcher/node/script.hpp"

namespace jobmeter {

struct Arrival {
    Identity identity;
    pid_t pid = 0;      // 0 in a PID namespace that is out of sight
    std::string token;  // by which its marking processes name it
    CorePlan plan;
    std::vector<Fd> core_counters;
    Fd cpu_clock, stderr_copy, pidfd;
    CpuSet cpus;            // as the rank sees them; empty to look them up
    bool has_hook = false;  // of the outer form
};

class NodeRanks {
public:
    NodeRanks(Kernel& kernel, Agents& agents, std::optional<Script>& script)
        : kernel_(kernel), agents_(agents), script_(script), spawns_(kernel) {}

    void start(Arrival arrival);
    // A wrapped script stops being a rank once real ones come, and its counters make room for theirs.
    void retire_script(pid_t first_rank);

    // That of the rank or the script from which a process descends, or empty.
    std::string token_of_ancestor(pid_t pid) const;
    // Starts a rank that bypassed the wrapper, if the process is one, and then tells its identity.
    std::optional<Identity> adopt(const std::string& token, pid_t pid);
    // The descriptors for a marking process: its tables, and the core counters unless another reads them.
    std::vector<int> admit_process(const std::string& token, ProcessWatch process, const Fd& tables);

    // For the leader's poll. `readable` has those descriptors that were.
    void watch(std::vector<pollfd>& watched) const;
    void update(const std::set<int>& readable);
    Nanoseconds next_update() const;

    bool any_live() const { return !ranks_.empty(); }
    bool has_started(const Identity& identity) const { return times_started_.contains(identity.label()); }
    size_t started() const { return slots_used_; }
    void note(const std::vector<message::Note>& notes);
    // For the end.
    void note_spawned_ranks();
    // That of the last rank to end, in the inner form.
    Fd take_stderr() { return std::move(last_stderr_); }

private:
    struct Process {
        ProcessWatch watch;
        int number;  // by which the agents know it
        bool reads_core;
    };

    struct Rank {
        int slot;
        size_t home;
        Arrival arrival;  // of its core counters, only the groups' leaders
        ProcessWatch watch;
        message::RankSeen seen;
        std::list<Process> processes;
        Nanoseconds started_at = 0, next_look_for_markers = 0;
        bool has_marked = false, has_marker_library = false;
    };

    Rank* with_token(const std::string& token);
    bool survey(Rank& rank, bool has_ended);
    void survey_all();
    void read_cpu_time(Rank& rank, const std::vector<pid_t>& descendants, bool has_ended);
    void look_for_lost_markers(Rank& rank);

    Kernel& kernel_;
    Agents& agents_;
    std::optional<Script>& script_;
    std::list<Rank> ranks_;  // live
    SpawnWatch spawns_;
    std::map<std::string, int> times_started_;  // by label
    int slots_used_ = 0, processes_admitted_ = 0;
    Fd last_stderr_;
    Nanoseconds first_start_ = 0, next_survey_ = 0, next_thorough_check_ = 0, next_spawn_look_ = 0;
};

}  // namespace jobmeter
