// The ranks of a node and their marking processes, from their start to their end.
#pragma once

#include <list>

#include "launcher/identity.hpp"
#include "launcher/leader/agents.hpp"
#include "launcher/leader/script.hpp"

namespace jobmeter {

struct Arrival {
    Identity identity;
    pid_t pid = 0;
    std::string token;  // by which its marking processes name it
    CorePlan plan;
    std::vector<Fd> core_counters;
    Fd cpu_clock, stderr_copy;
};

class NodeRanks {
public:
    NodeRanks(Kernel& kernel, Agents& agents, std::optional<Script>& script)
        : kernel_(kernel), agents_(agents), script_(script) {}

    void start(Arrival arrival);
    // A wrapped script stops being a rank once real ones come, and its counters make room for theirs.
    void retire_script();

    // Starts a rank that bypassed the wrapper, if the process is one, and then tells its identity.
    std::optional<Identity> adopt(const std::string& token, pid_t pid);
    // The descriptors for a marking process: its tables, and the core counters unless another reads them.
    std::vector<int> admit_process(const std::string& token, pid_t pid, const Fd& tables);

    // For the leader's poll. `readable` has those descriptors that were.
    void watch(std::vector<pollfd>& watched) const;
    void update(const std::set<int>& readable);
    Nanoseconds next_update() const;

    bool any_live() const { return !ranks_.empty(); }
    bool any_started() const { return slots_used_ > 0; }
    // That of the last rank to end, in the inner form.
    Fd take_stderr() { return std::move(last_stderr_); }

private:
    struct Process {
        ProcessWatch watch;
        bool reads_core;
    };

    struct Rank {
        int slot;
        size_t home;
        Arrival arrival;  // of its core counters, only the groups' leaders
        ProcessWatch watch;
        message::RankSeen seen;
        std::list<Process> processes;
        bool has_marked = false;
    };

    Rank* with_token(const std::string& token);
    bool survey(Rank& rank, bool has_ended);
    void survey_all();
    void read_cpu_time(Rank& rank, const std::vector<pid_t>& descendants, bool has_ended);
    void note(const std::vector<message::Note>& notes);

    Kernel& kernel_;
    Agents& agents_;
    std::optional<Script>& script_;
    std::list<Rank> ranks_;  // live
    int slots_used_ = 0;
    Fd last_stderr_;
    Nanoseconds first_start_ = 0, next_survey_ = 0, next_thorough_check_ = 0;
};

}  // namespace jobmeter
