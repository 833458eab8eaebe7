// Everything that goes into a socket's record: its ranks, and the sums of its samples.
#pragma once

#include "agent/sampling/deduction.hpp"
#include "agent/sampling/fraction_resets.hpp"
#include "agent/sampling/function_samples.hpp"
#include "agent/sampling/occupancy.hpp"
#include "agent/sampling/pace_reader.hpp"
#include "agent/sampling/socket_counters.hpp"
#include "agent/sampling/spot_reads.hpp"
#include "agent/sampling/tick_scale.hpp"
#include "agent/sampling/timeline.hpp"

namespace jobmeter {

__extension__ using WideCount = unsigned __int128;

struct CounterSums {
    WideCount count = 0;
    Nanoseconds stall = 0;
    std::string stall_reason;
    double uncounted_s = 0, peak_per_s = 0;
    double pending = 0, pending_s = 0;  // not yet split, and the time in which that was counted
    Nanoseconds read_at = 0;
    // An offset is the time between its read and look(). The weights are the samples' seconds.
    double weighted_offset_ns = 0;
    Nanoseconds longest_offset = 0;
};

class Session {
public:
    Session(Kernel& kernel, const Socket& socket, TickScale& ticks,
            PaceReader::CpuClock cpu_clock = PaceReader::own_cpu_time)
        : kernel_(kernel), socket_(socket), ticks_(ticks), paces_(kernel, std::move(cpu_clock)) {}

    // What the leader says about ranks. Other messages, and those about unknown ranks, are ignored.
    void handle(const Message& message, std::vector<Fd> fds);
    bool has_live_ranks() const;
    // For --functions: the first comes before any rank.
    void expect_samples() { functions_.emplace(); }
    void add_samples(const SamplePacket& packet);

    // A sample is look(), between the reads of the counters, and then add(). The first is only the baseline. One
    // that was read `raggedly` waits to be split together with the next.
    void look();
    void add(const Steps& steps, bool raggedly);
    // In place of add(), for the time since the last sample, in which the job was suspended.
    void leave_out();
    // In place of the first sample, where another session has ended.
    void begin_at(Nanoseconds time);
    bool has_begun() const { return start_ != 0; }
    Nanoseconds sampled_at() const { return sampled_at_; }
    Nanoseconds elapsed() const { return sampled_at_ - start_ - suspended_; }
    // For how long no marker has moved.
    Nanoseconds quiet_time() const { return sampled_at_ - moved_at_; }
    // After a sample: the agent's own reads of the ranks' core counters. Returns when they are next due.
    Nanoseconds read_cores();

private:
    friend class RecordBuilder;

    void start_rank(const message::RankStarted& started, std::vector<Fd>&& core_counters);
    void end_process(Rank& rank, int number, Nanoseconds at);
    void end_rank(Rank& rank, const message::RankEnded& ended);
    void choose_followed();
    void split();
    // Of all processes on the socket. Like elapsed(), it stands still once the last rank has ended.
    std::optional<Nanoseconds> busy_time() const;

    Kernel& kernel_;
    const Socket& socket_;
    TickScale& ticks_;
    std::map<int, Rank> ranks_;
    std::map<const Rank*, Deduction> deductions_;
    std::vector<std::pair<Rank*, double>> followed_;  // with weights that add up to 1
    std::vector<const void*> memory_of_followed_;     // only ever prefetched, so it may be out of date
    bool ranks_changed_ = false;
    RegionTree tree_;
    Notes notes_;
    std::map<std::pair<std::uint64_t, std::uint64_t>, std::string> caller_names_;  // by inode and address
    FractionResets resets_{kernel_};
    SpotReads spots_{ticks_};

    Instant looked_at_;
    Nanoseconds start_ = 0, sampled_at_ = 0, split_at_ = 0, moved_at_ = 0, suspended_ = 0;
    std::optional<Nanoseconds> busy_at_start_, busy_at_end_;
    std::vector<CounterSums> counters_;
    std::vector<WideCount> mesh_links_;
    Occupancy occupancy_;
    SplitSums sums_;
    PaceReader paces_;
    Timeline timeline_;
    std::optional<FunctionSamples> functions_;
    std::vector<double> thread_seconds_;  // for each region
};

}  // namespace jobmeter
