// The ranks of a node and their marking processes, from their start to their end.
#pragma once

#include <list>

#include "launcher/dialects/strays.hpp"
#include "launcher/node/agents.hpp"
#include "launcher/node/caller_names.hpp"
#include "launcher/node/lost_work.hpp"
#include "launcher/node/paused_script.hpp"
#include "launcher/node/script.hpp"
#include "launcher/node/suspension_watch.hpp"
#include "launcher/usage/node_usage.hpp"

namespace jobmeter {

class NodeRanks {
public:
    NodeRanks(Kernel& kernel, Agents& agents)
        : kernel_(kernel), agents_(agents), spawns_(std::in_place, kernel), survivors_(kernel) {}

    void start(Arrival arrival);

    // A wrapped script is measured like a rank, but only between its launches. Each of these steps has its own records.
    const std::optional<Script>& script() const { return script_; }
    void pause_script(pid_t first_rank);
    // Returns whether there was a paused script that still runs.
    bool resume_script();
    // Whether a process with this token belongs to a batch job that the script has submitted.
    bool is_in_successor(const std::string& token, pid_t pid) const;

    // That of the rank or the script from which a process descends, or empty.
    std::string token_of_ancestor(pid_t pid) const;
    // Starts a rank that bypassed the wrapper, if the process is one, and then tells its identity.
    std::optional<Identity> adopt(const std::string& token, pid_t pid);
    // The descriptors for a marking process: its tables, and the core counters unless another reads them.
    std::vector<int> admit_process(const std::string& token, ProcessWatch process, const Fd& tables);

    // For the leader's poll. `readable` has those descriptors that were, and the poll returned `late` after its time.
    void watch(std::vector<pollfd>& watched) const;
    void update(const std::set<int>& readable, Nanoseconds late);
    Nanoseconds next_update() const;

    bool any_live() const { return !ranks_.empty(); }
    bool has_started(const Identity& identity) const { return times_started_.contains(identity.label()); }
    size_t started() const { return slots_used_; }
    void note(const std::vector<message::Note>& notes);
    void name_callers() { callers_.want(); }
    // For the end.
    void note_the_rest();
    // That of the last rank to end, if it was lent.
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
        Arrival arrival;
        ProcessWatch watch;
        message::RankSeen seen;
        MarkerSearch markers;
        std::vector<int> group_leaders;  // of its core counters
        std::list<Process> processes;
        Nanoseconds earlier_cpu_time = 0;  // of a script's earlier steps
        bool has_marked = false;
    };

    Rank* with_token(const std::string& token);
    bool is_script(const std::string& token) const { return script_ && token == script_->token(); }
    template <class Condition>
    void end_processes(Rank& rank, Condition is_over, Nanoseconds now = clock_ns());
    void end(Rank& rank, Nanoseconds now);
    bool survey(Rank& rank, bool has_ended);
    void survey_all();
    Nanoseconds next_look() const;
    bool has_rested(Rank& rank, Nanoseconds time);
    void look_for_suspension(Nanoseconds late);
    void drop_scripts_regions();
    Nanoseconds cpu_time_of(const Fd& cpu_clock, pid_t pid, bool asks_both) const;
    void read_cpu_time(Rank& rank, bool has_ended);

    Kernel& kernel_;
    Agents& agents_;
    std::optional<Script> script_;
    std::optional<PausedScript> paused_script_;
    bool has_dropped_regions_ = false;
    std::list<Rank> ranks_;  // live
    CpuSet vacated_;         // by ranks that have ended. The agents need not move there
    std::optional<SpawnWatch> spawns_;
    Survivors survivors_;
    std::map<std::string, int> times_started_;  // by label
    int slots_used_ = 0, processes_admitted_ = 0;
    Fd last_stderr_;
    Nanoseconds first_start_ = 0, next_survey_ = 0, next_thorough_check_ = 0, next_spawn_look_ = 0;
    NodeUsage usage_{kernel_};
    CallerNames callers_{agents_};
    SuspensionWatch suspension_{kernel_};
};

}  // namespace jobmeter
