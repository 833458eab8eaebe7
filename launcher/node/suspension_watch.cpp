#include "launcher/node/suspension_watch.hpp"

#include <algorithm>
#include <csignal>

#include "launcher/dialects/identity.hpp"
#include "launcher/process/processes.hpp"

namespace jobmeter {
namespace {

constexpr Nanoseconds longest_stop_look_interval = 250 * millisecond, look_interval_while_stopped = 20 * millisecond;
// No busy node makes a poll this late.
constexpr Nanoseconds late_when_stopped = 500 * millisecond;

// A stop wakes a thread that sleeps, and so does its end. Slurm sends SIGTSTP as well, which a handler may catch.
constexpr std::int64_t fewest_sleeps_of_a_stop = 2, most_sleeps_of_a_stop = 4;
constexpr double steady_within = 2;  // the factor by which a thread's sleeps in a second may change
constexpr Nanoseconds deep_sleep = 2 * second;
constexpr int busy_beyond_one_in = 4;  // of a core

}  // namespace

bool was_continued_by_another(Kernel& kernel) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCONT);
    const timespec at_once{};
    siginfo_t sent{};
    return sigtimedwait(&signals, &sent, &at_once) == SIGCONT && !is_launch_daemon(name_of(kernel, sent.si_pid));
}

SuspensionWatch::Witness SuspensionWatch::next_witness(pid_t pid) const {
    const std::string status = kernel_.read_text(proc_file(pid, "status")).value_or("");
    const Nanoseconds now = kernel_.now();
    Witness next{.pid = pid,
                 .seen_at = now,
                 .moved_at = now,
                 .sleeps = number_after(status, "\nvoluntary_ctxt_switches:").value_or(-1),
                 .is_asleep = status.find("\nState:\tS") != std::string::npos};
    if (pid != witness_.pid) return next;
    if (next.sleeps == witness_.sleeps) next.moved_at = witness_.moved_at;
    // Two looks may follow each other at once, and one sleep between them is no rate. The earlier rate fills the time.
    const Nanoseconds since = now - witness_.seen_at, span = std::max(since, shortest_interval);
    const double earlier = witness_.sleeps_per_ns * static_cast<double>(span - since);
    next.sleeps_per_ns = (static_cast<double>(next.sleeps - witness_.sleeps) + earlier) / static_cast<double>(span);
    return next;
}

// For ranks that had hardly any CPU time while a signal had stopped the leader. They may have slept of their own will.
SuspensionWatch::Stopped SuspensionWatch::judge(const Witness& after, Nanoseconds delay) const {
    const Witness& before = witness_;
    if (after.pid != before.pid || std::min(before.sleeps, after.sleeps) < 0)
        return is_busy_ ? Stopped::yes : Stopped::perhaps;
    const std::int64_t sleeps = after.sleeps - before.sleeps + !after.is_asleep;
    if (sleeps < fewest_sleeps_of_a_stop) return Stopped::no;
    if (is_busy_ && !before.is_asleep) return Stopped::yes;

    const auto usual_in = [&](Nanoseconds time) { return before.sleeps_per_ns * static_cast<double>(time); };
    const Nanoseconds window = after.seen_at - before.seen_at;
    const bool fits_running = steady_within * static_cast<double>(sleeps) >= usual_in(window);
    const bool fits_a_stop =
        static_cast<double>(sleeps - most_sleeps_of_a_stop) <= steady_within * usual_in(window - delay);
    if (!fits_a_stop) return fits_running && !is_busy_ ? Stopped::no : Stopped::perhaps;
    // A thread that wakes now and then looks just like one that was stopped.
    const bool slept_deeply = before.seen_at - before.moved_at >= std::min(delay, deep_sleep);
    return !fits_running || is_busy_ || slept_deeply ? Stopped::yes : Stopped::perhaps;
}

std::vector<Message> SuspensionWatch::look(const Ranks& ranks, Delay delay) {
    if (const message::RankSeen& seen = ranks.first; seen.cpu_time_at != cpu_time_at_) {
        const Nanoseconds used = seen.cpu_time - std::exchange(cpu_time_, seen.cpu_time);
        is_busy_ = busy_beyond_one_in * used > seen.cpu_time_at - std::exchange(cpu_time_at_, seen.cpu_time_at);
    }
    const Witness witness = next_witness(ranks.pids.front());
    const bool are_stopped =
        std::ranges::all_of(ranks.pids, [&](pid_t pid) { return is_family_stopped(kernel_, pid); });
    std::vector<Message> news;
    if (delay.length > late_when_stopped && !is_suspended_ && ranks.have_rested(delay.length)) {
        const Stopped stopped = are_stopped || !delay.may_be_alone ? Stopped::yes : judge(witness, delay.length);
        if (stopped != Stopped::no) news.emplace_back(message::Continued{});
        if (stopped == Stopped::perhaps) news.emplace_back(message::Note{"suspension_in_doubt", ""});
    }
    witness_ = witness;
    if (std::exchange(is_suspended_, are_stopped) != are_stopped)
        news.push_back(are_stopped ? Message{message::Suspended{}} : message::Continued{});
    // What is missed of a stop is at most a fiftieth of a long run.
    const Nanoseconds usual = std::clamp(ranks.age / 50, shortest_interval, longest_stop_look_interval);
    due_ = kernel_.now() + (are_stopped ? look_interval_while_stopped : usual);
    return news;
}

}  // namespace jobmeter
