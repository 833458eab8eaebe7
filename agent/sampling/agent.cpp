#include "agent/sampling/agent.hpp"

#include <poll.h>
#include <sys/signalfd.h>

#include <csignal>
#include <functional>

#include "agent/meters/routes.hpp"
#include "agent/sampling/record.hpp"
#include "agent/sampling/record_files.hpp"
#include "agent/sampling/sampler.hpp"
#include "common/os/threads.hpp"
#include "common/protocol/channel.hpp"

namespace jobmeter {
namespace {

constexpr Nanoseconds longest_saving_interval = 55 * second;

// Blocked in all threads. A signal meant for the job is a warning that SIGKILL may follow, and never a reason to end.
Fd catch_warnings() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ, SIGPIPE, SIGALRM}) {
        sigaddset(&signals, number);
    }
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    sigdelset(&signals, SIGXFSZ);
    return Fd(signalfd(-1, &signals, SFD_CLOEXEC));
}

class Agent {
public:
    Agent(Kernel& kernel, const Socket& socket, SocketAccess access, Keeper keeper, Channel leader,
          const message::Start& start, std::array<Fd, 2> files)
        : kernel_(kernel),
          socket_(socket),
          keeper_(std::move(keeper)),
          leader_(std::move(leader)),
          warnings_(catch_warnings()),
          refused_controls_(keeper_.hold_controls()),
          ticks_(kernel, start.ticks_from_tsc),
          // Two readings of the clock, and about as much again for the rest.
          heading_{start,
                   kernel.read_text("/proc/sys/kernel/osrelease").value_or(""),
                   kernel.read_text("/proc/sys/kernel/random/boot_id").value_or(""),
                   3 * ticks_.read_cost_ns(),
                   keeper_.intent().held,
                   power_limits(kernel, socket),
                   numa_nodes_of(kernel, socket)},
          counters_(kernel, std::move(access), [this](Action action) { return keeper_.ask(action); }),
          session_(std::in_place, kernel, socket, ticks_),
          files_(std::in_place, std::move(files), std::bind_front(&Agent::report_saved, this)),
          sampler_(counters_, session_, mutex_),
          random_(clock_ns()) {}

    [[noreturn]] void run() {
        keeper_.dismiss_if_idle();
        std::vector<Missing> missing = counters_.not_counting();
        missing.insert(missing.end(), refused_controls_.begin(), refused_controls_.end());
        leader_.send(message::AgentReady{protocol_version, missing});
        for (;;) {
            pollfd watched[] = {{leader_.fd(), POLLIN, 0}, {warnings_.get(), POLLIN, 0}, {profiler_.get(), POLLIN, 0}};
            const Nanoseconds deadline = std::min(next_save(), clock_ns() + Sampler::watch_interval);
            poll(watched, std::size(watched), milliseconds_until(deadline));
            sampler_.watch();
            // Samples may be of ranks that the leader has told of meanwhile.
            if (watched[2].revents && !leader_.wait_until(0)) take_samples();
            if (watched[0].revents || (sampler_.is_late() && leader_.wait_until(clock_ns() + Sampler::late_patience))) {
                std::optional<Received> received = leader_.receive();
                if (!received) finish(false);
                handle(received->message, std::move(received->fds));
            }
            if (signalfd_siginfo signal; watched[1].revents && read(warnings_.get(), &signal, sizeof signal) > 0) {
                save_soon();
            }
            if (clock_ns() >= next_save()) checkpoint();
        }
    }

private:
    static constexpr Nanoseconds never = std::numeric_limits<Nanoseconds>::max();

    // A suspended job's open regions run on, until its samples tell for how long it was stopped.
    Nanoseconds next_save() const { return is_suspended_ ? never : save_due_; }

    void take_samples() {
        for (std::string bytes; profiler_;) {
            bytes.resize(SamplePacket::most_bytes);
            const ssize_t size = recv(profiler_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
            if (size < 0 && errno == EAGAIN) return;
            const auto packet = size > 0 ? decode_packet({bytes.data(), static_cast<size_t>(size)}) : std::nullopt;
            if (!packet) return profiler_.reset();
            const std::lock_guard lock(mutex_);
            session_->add_samples(*packet);
            finished_record_.clear();
        }
    }

    void expect_samples() {
        const std::lock_guard lock(mutex_);
        if (profiler_) session_->expect_samples();
    }

    void handle(const Message& message, std::vector<Fd> fds) {
        if (std::holds_alternative<message::Samples>(message) && !fds.empty()) {
            profiler_ = std::move(fds[0]);
            return expect_samples();
        }
        if (std::holds_alternative<message::Suspended>(message)) {
            is_suspended_ = true;
            return sampler_.sample_now(false);
        }
        if (std::holds_alternative<message::Continued>(message)) {
            if (std::exchange(is_suspended_, false) || sampler_.is_late()) sampler_.leave_out_sample();
            return;
        }
        if (std::holds_alternative<message::Finish>(message)) {
            if (!fds.empty()) files_->keep_last_in(std::move(fds[0]));
            finish(true);
        }
        if (std::holds_alternative<message::Resume>(message)) {
            finished_record_.clear();
            sampler_.sample_now(true);
            leader_.send(message::Resumed{});
            return;
        }
        if (const auto* next = std::get_if<message::NextRecord>(&message))
            return begin_next_record(next->id, std::move(fds));
        finished_record_.clear();
        std::unique_lock lock(mutex_);
        session_->handle(message, std::move(fds));
        const bool has_live_ranks = session_->has_live_ranks();
        lock.unlock();

        // The first save waits a moment for the node's other ranks, and may never be needed.
        if (std::holds_alternative<message::RankStarted>(message) && save_due_ == never) {
            save_due_ = clock_ns() + saving_interval(0, random_) / 4;
        }
        if (std::holds_alternative<message::Note>(message) && !has_live_ranks && session_->elapsed() > 0)
            save(true, false);
        if (const auto* ended = std::get_if<message::RankEnded>(&message)) {
            if (!has_live_ranks) save_for_now();
            if (ended->exit_status > 0) save_soon();  // the launcher is about to kill the rest
        }
    }

    // Without waiting for the leader's word, as Slurm kills a step's processes a few milliseconds after its last rank.
    void save_for_now() {
        sampler_.sample_now(false);
        save(true, false);
        save_due_ = never;
    }

    void report_saved(int file, bool last) { leader_.send(message::Saved{file, last}); }

    void take_last_sample() {
        if (sampler_.is_sampling() || (session_->has_begun() && session_->elapsed() == 0)) sampler_.sample_now(false);
        take_samples();
    }

    // The counters run on, so nothing falls between the two records.
    void begin_next_record(const std::string& id, std::vector<Fd> fds) {
        fds.resize(3);
        files_->keep_last_in(std::move(fds[2]));
        take_last_sample();
        save(true, true);
        files_.emplace(std::array{std::move(fds[0]), std::move(fds[1])}, std::bind_front(&Agent::report_saved, this));
        const Nanoseconds boundary = session_->sampled_at();
        session_.emplace(kernel_, socket_, ticks_).begin_at(boundary);
        expect_samples();
        finished_record_.clear();
        heading_.start.id = id;
        heading_.earlier_cpu_time = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        saved_at_ = 0;
        save_due_ = never;
    }

    void save_soon() {
        if (save_due_ != never) save_due_ = std::min(save_due_, saved_at_ + 100 * millisecond);
    }

    // Returns the time that the job has run.
    Nanoseconds save(bool finished, bool last) {
        if (sampler_.is_sampling()) sampler_.sample_now(!last);
        const std::lock_guard lock(mutex_);
        // A short job is not kept waiting for the disk, and the last record is flushed when the leader closes it.
        const bool durable = !finished && !last && session_->elapsed() > 5 * second;
        std::string text = std::exchange(finished_record_, {});
        if (text.empty() || !finished) text = write_record(*session_, counters_, heading_, ++sequence_, finished);
        if (finished && !last) finished_record_ = text;
        files_->save(std::move(text), durable, last);
        return session_->elapsed();
    }

    void checkpoint() {
        const Nanoseconds cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        const Nanoseconds elapsed = save(false, false);
        // A record of thousands of regions on many ranks is saved less often, rather than take a core from the job.
        const Nanoseconds affordable = 100 * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before);
        saved_at_ = clock_ns();
        save_due_ =
            saved_at_ + std::max(saving_interval(elapsed, random_), std::min(affordable, longest_saving_interval));
    }

    [[noreturn]] void finish(bool as_told) {
        take_last_sample();
        if (!keeper_.finish()) {
            session_->handle(message::Note{"settings_not_restored", ""}, {});
            finished_record_.clear();
        }
        if (session_->has_begun()) {
            save(as_told, true);
        } else {
            leader_.send(message::Saved{-1, true});
        }
        files_.reset();
        _exit(0);  // a sampling thread may be stuck in the kernel
    }

    Kernel& kernel_;
    const Socket& socket_;
    Keeper keeper_;
    Channel leader_;
    Fd warnings_, profiler_;
    std::vector<Missing> refused_controls_;
    TickScale ticks_;
    RecordHeading heading_;
    std::mutex mutex_;
    SocketCounters counters_;
    std::optional<Session> session_;
    std::optional<RecordFiles> files_;
    Sampler sampler_;
    std::minstd_rand random_;
    bool is_suspended_ = false;
    std::string finished_record_;  // for as long as nothing has changed
    std::uint64_t sequence_ = 0;
    Nanoseconds saved_at_ = 0, save_due_ = never;
};

}  // namespace

Nanoseconds saving_interval(Nanoseconds elapsed, std::minstd_rand& random) {
    const Nanoseconds longest = std::clamp(elapsed / 22, 900 * millisecond, longest_saving_interval);
    return std::uniform_int_distribution(longest * 2 / 3, longest)(random);
}

void serve_leader(Kernel& kernel, const Socket& socket, SocketAccess access, Keeper keeper) {
    make_threads_small(Heaps::one);
    Channel leader(Fd{STDIN_FILENO});
    std::optional<Received> first = leader.peer_of_same_user() ? leader.receive() : std::nullopt;
    const auto* start = first ? std::get_if<message::Start>(&first->message) : nullptr;
    if (!start || start->version != protocol_version || first->fds.size() != 2) {
        leader.send(message::AgentReady{protocol_version, {}});
        _exit(1);
    }
    Agent(kernel, socket, std::move(access), std::move(keeper), std::move(leader), *start,
          {std::move(first->fds[0]), std::move(first->fds[1])})
        .run();
}

}  // namespace jobmeter
