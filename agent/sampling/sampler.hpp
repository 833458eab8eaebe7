// The thread that reads the socket's counters. All other calls come from the agent's main thread.
#pragma once

#include <condition_variable>
#include <mutex>
#include <random>

#include "agent/sampling/session.hpp"

namespace jobmeter {

// The time until the next sample. `quiet_time` is for how long no marker has moved, and `work` is the time that one
// sample spends on following the ranks.
Nanoseconds sampling_interval(Nanoseconds elapsed, Nanoseconds quiet_time, Nanoseconds work, std::minstd_rand& random);

// Its threads are never joined, so it must live until the process ends.
class Sampler {
public:
    static constexpr Nanoseconds watch_interval = 400 * millisecond;
    // For the leader's word on whether the job was stopped along with this process.
    static constexpr Nanoseconds late_patience = 200 * millisecond;

    // `mutex` guards the session and what the counters tell of themselves. Returns once the routes are chosen.
    Sampler(SocketCounters& counters, std::optional<Session>& session, std::mutex& mutex);

    // Returns after a sample that began after this call. Afterwards the timer runs, or rests.
    void sample_now(bool keep_sampling);
    bool is_sampling() const { return timer_runs_; }
    // As sample_now(true), but the session leaves out the time since the last sample.
    void leave_out_sample();
    // Whether a sample is so overdue that this process must have been stopped.
    bool is_late();

    // At least every watch_interval: replaces the thread if it is stuck in a read.
    void watch();

private:
    void start_thread();
    void run();
    void take_sample(bool requested);
    bool is_overdue() const;
    template <class Condition>
    void wait_watching(std::unique_lock<std::mutex>& lock, Condition condition);

    SocketCounters& counters_;
    std::optional<Session>& session_;
    std::mutex& mutex_;
    std::condition_variable wake_, progress_;
    ReadWatch read_watch_;
    Nanoseconds watched_at_ = 0;
    bool routes_chosen_ = false, requested_ = false, timer_runs_ = false, leaves_out_ = false;
    Nanoseconds read_at_ = 0, due_ = 0;
    double usual_read_time_ = 0, usual_work_ = 0;
    int ragged_in_a_row_ = 0;
    std::minstd_rand random_;
};

}  // namespace jobmeter
