// What an agent knows of one rank of its node.
#pragma once

#include "agent/sampling/ending.hpp"
#include "agent/sampling/process_tables.hpp"
#include "agent/sampling/usual_binding.hpp"
#include "agent/sampling/wait_split.hpp"
#include "common/os/kernel.hpp"
#include "common/protocol/messages.hpp"

namespace jobmeter {

class Rank {
public:
    Rank(Kernel& kernel, const CpuSet& socket_cpus, message::RankStarted started, std::vector<Fd> core_counters);

    void seen(const message::RankSeen& seen, Nanoseconds now);
    void end(const message::RankEnded& ended);
    void process_started(const message::ProcessStarted& process, const Fd& tables);
    void process_ended(int number, marker::Ticks at, RegionTree& tree);
    std::vector<int> live_processes() const;
    // The innermost region that this process has open, or else the first process that has any.
    RegionId open_region(std::optional<int> number, RegionTree& tree) const;
    ProcessTables* tables_of(int number) const;  // null once it has ended
    // Of the process whose markers read the core counters. Null, and no pid, while there is none.
    ProcessTables* reading_tables() const { return sequences_.empty() ? nullptr : sequences_.front().tables.get(); }
    int reading_process() const { return sequences_.front().number; }
    int reading_pid() const { return sequences_.front().pid; }

    void list_memory(std::vector<const void*>& lines) const;
    // Adds what its threads did since the last look to movement().
    void look(marker::Ticks now, RegionTree& tree);
    Movement& movement() { return movement_; }

    // Appends the core counters' values, and returns an errno. It does not wait for a group that is refused.
    int read_groups(std::vector<std::uint64_t>& values) const;
    // See ProcessTables. False unless the rank has exactly one marking process.
    bool markers_counts(RegionId region, marker::Ticks known_window, size_t values, MarkersCounts& counts);

    // Reads the core counters, unless the rank has ended.
    MarkerTotals totals(marker::Ticks now, RegionTree& tree);

    const message::RankStarted& started() const { return started_; }
    const std::optional<message::RankEnded>& ended() const { return ended_; }
    const message::RankSeen& last_seen() const { return last_seen_; }
    const WaitSplit& waits() const { return waits_; }
    const CpuSet& cpus() const { return cpus_; }
    // On any socket.
    const CpuSet& usual_cpus() const { return binding_.cpus(); }
    // Empty where they could not be read.
    const std::vector<std::uint64_t>& core_values() const { return core_values_; }

    // The part of its CPUs that lies on this socket.
    double weight() const { return weight_; }
    // Now, or for much of its run: not only until it bound itself, or while MPI started up.
    bool lives_on_socket(Nanoseconds now) const;

    RankEnding ending;
    bool is_retired = false;    // its world has ended and another has begun
    bool was_followed = false;  // by this socket, in some sample
    bool was_marking = false;   // in the last sample

private:
    // Processes that ran one after another, so that their times add up. Only the latest can be alive.
    struct ProcessSequence {
        int number = 0, pid = 0;
        std::unique_ptr<ProcessTables> tables;
        MarkerTotals earlier;
    };

    void begin_cover(marker::Ticks now, RegionTree& tree);
    MarkerTotals all_totals(marker::Ticks now, RegionTree& tree, bool core_is_fresh);
    void set_cpus(const CpuSet& cpus, Nanoseconds now);
    bool read_core();
    MarkerTotals totals_of(ProcessSequence& sequence, marker::Ticks now, RegionTree& tree, bool core_is_fresh,
                           bool has_ended) const;

    Kernel& kernel_;
    const CpuSet& socket_cpus_;
    message::RankStarted started_;
    std::optional<message::RankEnded> ended_;
    message::RankSeen last_seen_;
    std::vector<Fd> core_counters_;
    std::vector<std::uint64_t> core_values_;
    std::vector<ProcessSequence> sequences_;
    Movement movement_;
    double weight_ = 0, weighted_ns_ = 0;
    marker::Ticks looked_at_ = 0;
    std::unique_ptr<ThreadCover> cover_;  // from when it has several marking threads or processes
    WaitSplit waits_;
    Nanoseconds weighed_at_;
    CpuSet cpus_;
    UsualBinding binding_{started_.cpus};
};

}  // namespace jobmeter
