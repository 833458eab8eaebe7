#include "agent/sampling/sampler.hpp"

#include <algorithm>
#include <thread>

namespace jobmeter {
namespace {

constexpr Nanoseconds usual_interval = 10 * millisecond, longest_interval = 250 * millisecond;

// While no marker moves, the interval is this part of the time for which none has moved.
constexpr int samples_per_quiet_time = 16;
// Following the ranks may take one part in this many of a core. To keep to that, the interval grows up to a limit,
// but only as far as leaves the run enough samples for the split.
constexpr int interval_per_work = 600, fewest_samples = 500;
constexpr Nanoseconds longest_interval_for_work = 60 * millisecond;

// A sample is ragged if its reads take twice their usual time and this much more. It is then soon taken again.
constexpr Nanoseconds ragged_margin = 200 * microsecond;
constexpr int most_ragged_in_a_row = 3;

constexpr Nanoseconds overdue_when_stopped = 300 * millisecond;

std::chrono::steady_clock::time_point steady(Nanoseconds time) {
    return std::chrono::steady_clock::time_point(std::chrono::nanoseconds(time));
}

// A running mean, which one preempted sample hardly moves.
void learn(double& usual, Nanoseconds time) {
    usual += (std::min<double>(time, 2 * usual + 20 * microsecond) - usual) / 8;
}

// Firmware may take its time on the caller's CPU. Polls then come less often, which shows in the counter's period.
[[noreturn]] void keep_polling(SocketCounters& counters) {
    constexpr int wait_per_work = 100, most_waits = 6;
    double usual_work = 0;
    for (;;) {
        const Nanoseconds before = clock_ns(CLOCK_THREAD_CPUTIME_ID), wait = counters.poll();
        learn(usual_work, clock_ns(CLOCK_THREAD_CPUTIME_ID) - before);
        const auto affordable = static_cast<Nanoseconds>(wait_per_work * usual_work);
        std::this_thread::sleep_for(std::chrono::nanoseconds(std::clamp(affordable, wait, most_waits * wait)));
    }
}

}  // namespace

Nanoseconds sampling_interval(Nanoseconds elapsed, Nanoseconds quiet_time, Nanoseconds work, std::minstd_rand& random) {
    const Nanoseconds while_quiet = quiet_time / samples_per_quiet_time;
    const Nanoseconds to_keep_samples = 2 * elapsed / fewest_samples - usual_interval;
    const Nanoseconds to_limit_work = std::min({interval_per_work * work, to_keep_samples, longest_interval_for_work});
    const Nanoseconds mean = std::clamp(std::max(while_quiet, to_limit_work), usual_interval, longest_interval);
    // At random, since a fixed timer doubles the error for periodic regions.
    return std::uniform_int_distribution(mean / 2, mean * 3 / 2)(random);
}

Sampler::Sampler(SocketCounters& counters, std::optional<Session>& session, std::mutex& mutex)
    : counters_(counters), session_(session), mutex_(mutex), random_(clock_ns()) {
    if (counters.has_poller()) std::thread(keep_polling, std::ref(counters)).detach();
    start_thread();
    std::unique_lock lock(mutex_);
    wait_watching(lock, [&] { return routes_chosen_; });
}

template <class Condition>
void Sampler::wait_watching(std::unique_lock<std::mutex>& lock, Condition condition) {
    while (!progress_.wait_for(lock, std::chrono::nanoseconds(watch_interval), condition)) watch();
}

void Sampler::watch() {
    const Nanoseconds now = clock_ns();
    if (now - watched_at_ < watch_interval) return;
    watched_at_ = now;
    if (read_watch_.gives_up()) start_thread();
}

void Sampler::start_thread() {
    std::thread([this] {
        try {
            run();
        } catch (const ReadWatch::Abandoned&) {
        }
    }).detach();
}

void Sampler::sample_now(bool keep_sampling) {
    std::unique_lock lock(mutex_);
    requested_ = true;
    timer_runs_ = keep_sampling;
    wake_.notify_one();
    wait_watching(lock, [&] { return !requested_; });
}

void Sampler::leave_out_sample() {
    std::unique_lock lock(mutex_);
    requested_ = timer_runs_ = leaves_out_ = true;
    wake_.notify_one();
    wait_watching(lock, [&] { return !requested_; });
}

bool Sampler::is_overdue() const { return timer_runs_ && clock_ns() > due_ + overdue_when_stopped; }

bool Sampler::is_late() {
    const std::lock_guard lock(mutex_);
    return is_overdue();
}

void Sampler::run() {
    while (!routes_chosen_) {
        std::this_thread::sleep_until(steady(read_at_ + shortest_interval));
        const bool chosen = counters_.choose_routes(read_watch_);
        read_at_ = clock_ns();
        const std::lock_guard lock(mutex_);
        routes_chosen_ = chosen;
        progress_.notify_one();
    }
    for (;;) {
        std::unique_lock lock(mutex_);
        wake_.wait(lock, [&] { return requested_ || timer_runs_; });
        wake_.wait_until(lock, steady(due_), [&] { return requested_; });
        if (is_overdue()) wake_.wait_for(lock, std::chrono::nanoseconds(late_patience), [&] { return requested_; });
        const bool requested = requested_;
        lock.unlock();
        std::this_thread::sleep_until(steady(read_at_ + shortest_interval));
        take_sample(requested);
    }
}

void Sampler::take_sample(bool requested) {
    const Nanoseconds began = clock_ns();
    Nanoseconds looking = 0;
    std::vector<Reading> readings = counters_.read(read_watch_, [&] {
        const std::lock_guard lock(mutex_);
        looking = -clock_ns();
        session_->look();
        looking += clock_ns();
    });
    read_at_ = clock_ns();

    // Where this thread was preempted among its reads, they no longer describe one moment.
    const Nanoseconds read_time = read_at_ - began;
    const bool ragged =
        !requested && ragged_in_a_row_ < most_ragged_in_a_row && read_time > 2 * usual_read_time_ + ragged_margin;
    ragged_in_a_row_ = ragged ? ragged_in_a_row_ + 1 : 0;
    if (usual_read_time_ == 0) usual_read_time_ = read_time;
    learn(usual_read_time_, read_time);

    const std::lock_guard lock(mutex_);
    const Steps steps = counters_.advance(std::move(readings));
    const Nanoseconds adding_since = clock_ns();
    requested&& std::exchange(leaves_out_, false) ? session_->leave_out() : session_->add(steps, ragged);
    learn(usual_work_, looking + clock_ns() - adding_since);
    due_ = read_at_ + (ragged ? shortest_interval
                              : sampling_interval(session_->elapsed(), session_->quiet_time(),
                                                  static_cast<Nanoseconds>(usual_work_), random_));
    if (!requested) {
        due_ = std::min(due_, std::max(session_->read_cores(), read_at_ + usual_interval));
        return;
    }
    requested_ = false;
    progress_.notify_one();
}

}  // namespace jobmeter
