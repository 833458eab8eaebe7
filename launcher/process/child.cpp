#include "launcher/process/child.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>

#include "common/os/error.hpp"
#include "common/os/kernel.hpp"
#include "common/protocol/channel.hpp"
#include "launcher/process/host.hpp"
#include "launcher/process/processes.hpp"

namespace jobmeter {
namespace {

// A batch system signals a job's processes one after another.
constexpr Nanoseconds witness_patience = 20 * millisecond;

constexpr Nanoseconds look_interval = 100 * millisecond;

// To the witness: whether it has this signal too; or, without one, to wake the parent once `child` is not stopped.
struct Question {
    int signal;
    pid_t child;
};

bool is_stopped(pid_t pid) {
    Kernel kernel;
    return status_of(kernel, pid).value_or(ProcessStatus{}).state == 'T';
}

sigset_t set_of(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    return only;
}

void raise_unblocked(int number) {
    const sigset_t only = set_of(number);
    signal(number, SIG_DFL);
    kill(getpid(), number);  // while it is blocked, or one that is pending too would stop this process a second time
    sigprocmask(SIG_UNBLOCK, &only, nullptr);
    sigprocmask(SIG_BLOCK, &only, nullptr);
}

[[noreturn]] void bear_witness(const Channel& questions, pid_t parent) {
    for (Question question{}; read(questions.fd(), &question, sizeof question) == sizeof question;) {
        if (question.child) {
            // The parent asks something else as soon as it runs.
            while (!questions.wait_until(clock_ns() + look_interval)) {
                if (is_stopped(parent) && !is_stopped(question.child)) kill(parent, SIGCONT);
            }
            continue;
        }
        const sigset_t only = set_of(question.signal);
        const timespec patience = as_timespec(witness_patience);
        const char got = sigtimedwait(&only, nullptr, &patience) > 0 ? static_cast<char>(question.signal) : '\0';
        send(questions.fd(), &got, 1, MSG_NOSIGNAL);
    }
    _exit(0);
}

// So a SIGKILL, which cannot be passed on, reaches the child too.
void die_with(pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) raise(SIGKILL);
}

}  // namespace

Child::Child(Group group) {
    sigfillset(&caught_);  // a fault of this process's own ends it all the same
    sigprocmask(SIG_BLOCK, &caught_, &mask_before_);
    const auto child_disposition = signal(SIGCHLD, SIG_DFL);  // if ignored, there would be no status to collect
    start_witness();

    const pid_t parent = getpid();
    const bool passes_group = group == Group::passes_to_child && getpgrp() == parent && getsid(0) != parent;
    pid_ = fork();
    if (pid_ < 0) {
        // The caller may go on to become the program itself.
        const int error = errno;
        end_witness();
        signal(SIGCHLD, child_disposition);
        stop_catching_signals();
        throw Error(fmt::format("cannot start the job ({})", error_text(error)), "raise ulimit -u");
    }
    if (passes_group) setpgid(pid_, pid_);  // in both processes, as either may run first
    if (pid_ == 0) {
        die_with(parent);
        signal(SIGCHLD, child_disposition);
        sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
        to_witness_.reset();
    } else if (passes_group) {
        if (witness_ > 0) setpgid(witness_, pid_);
        setpgid(0, pid_);
    } else if (getpgrp() == parent) {
        terminal_ = Fd(open("/dev/tty", O_RDONLY | O_NOCTTY | O_CLOEXEC));
    }
}

Child::Child(const std::function<void()>& become) : Child() {
    if (!is_this_process()) return;
    become();
    _exit(1);
}

void Child::start_witness() {
    auto [near_end, far_end] = socket_pair();
    const pid_t parent = getpid();
    witness_ = fork();
    if (witness_ != 0) {
        to_witness_ = std::move(near_end);
        return;
    }
    die_with(parent);
    prctl(PR_SET_NAME, "signal-witness");  // not jobmeter's name, which pkill would match
    close_descriptors_except(far_end.get());
    bear_witness(Channel(std::move(far_end)), parent);
}

void Child::end_witness() {
    if (witness_ > 0 && kill(witness_, SIGKILL) == 0) waitpid(witness_, nullptr, 0);
    witness_ = -1;
}

bool Child::witness_also_got(int number) {
    const timeval patience{1, 0};
    setsockopt(to_witness_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    const Question question{number, 0};
    char byte = 0;
    return send(to_witness_.get(), &question, sizeof question, MSG_NOSIGNAL) > 0 &&
           TEMP_FAILURE_RETRY(recv(to_witness_.get(), &byte, 1, 0)) == 1 && byte == number;
}

void Child::pass_on(int number) {
    const bool went_to_the_group = witness_also_got(number);
    if (!went_to_the_group) {
        kill(pid_, number);
    } else if (const pid_t group = getpgid(pid_); group == pid_ && getpgrp() == getpid()) {
        killpg(group, number);  // it has made a group of its own, where without jobmeter it would have led this one
    }
}

// All of them, as the first process of a container adopts orphans. Returns the wait status once the child has ended.
std::optional<int> Child::collect_children() {
    int status = 0;
    rusage usage{};
    for (pid_t pid = 0; (pid = wait4(-1, &status, WNOHANG | WUNTRACED | WCONTINUED, &usage)) > 0;) {
        const bool has_ended = WIFEXITED(status) || WIFSIGNALED(status);
        if (pid == witness_ && has_ended) witness_ = -1;
        if (pid != pid_) continue;
        peak_kilobytes_ = usage.ru_maxrss;
        if (has_ended) return status;
        stopped_by_ = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
    }
    return std::nullopt;
}

void Child::stop_like_the_child() {
    const Question wake_me{0, pid_};
    const int number = std::exchange(stopped_by_, 0);
    if (witness_ > 0 && send(to_witness_.get(), &wake_me, sizeof wake_me, MSG_NOSIGNAL) > 0) raise_unblocked(number);
}

// A program such as `timeout` makes itself the leader of a group. Without jobmeter that would be the group that has
// the terminal, so the terminal is its own as soon as it is stopped for using it.
bool Child::lend_terminal_if_wanted() {
    if (!terminal_ || getpgid(pid_) != pid_ || tcgetpgrp(terminal_.get()) != getpgrp()) return false;
    Kernel kernel;
    const bool wants_it = stopped_by_ ? stopped_by_ == SIGTTIN || stopped_by_ == SIGTTOU
                                      : std::ranges::any_of(descendants_of(kernel, pid_), is_stopped);
    return wants_it && tcsetpgrp(terminal_.get(), pid_) == 0 && killpg(pid_, SIGCONT) == 0;
}

int Child::wait(const std::function<void()>& meanwhile) {
    const timespec interval = as_timespec(look_interval);
    std::optional<int> status;
    while (!status) {
        siginfo_t sent{};
        const int number = sigtimedwait(&caught_, &sent, meanwhile || terminal_ ? &interval : nullptr);
        if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT) interruption_ = number;
        if (number == SIGCONT && sent.si_pid == witness_) {
            witness_also_got(number);  // which ends its watch
        } else if (number > 0 && number != SIGCHLD) {
            pass_on(number);
        }
        if (meanwhile) meanwhile();
        status = collect_children();
        if (status || lend_terminal_if_wanted()) stopped_by_ = 0;
        if (stopped_by_) stop_like_the_child();
    }
    if (terminal_ && tcgetpgrp(terminal_.get()) == pid_) tcsetpgrp(terminal_.get(), getpgrp());
    end_witness();
    return *status;
}

std::uint64_t Child::largest_process_bytes() const {
    // Not getrusage(), whose peak may be that of the program which started this one.
    const auto own = number_after(Kernel().read_text("/proc/self/status").value_or(""), "\nVmHWM:");
    return own && peak_kilobytes_ > 2 * *own ? 1024 * peak_kilobytes_ : 0;
}

void Child::stop_catching_signals() {
    // Those that came with the job's end were meant for the job.
    for (const timespec now{}; sigtimedwait(&caught_, nullptr, &now) > 0;) continue;
    sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
}

void end_like(int wait_status) {
    if (WIFSIGNALED(wait_status)) {
        prctl(PR_SET_DUMPABLE, 0);  // the job's own core file is the one that matters
        raise_unblocked(WTERMSIG(wait_status));
    }
    _exit(exit_status_from(wait_status));
}

}  // namespace jobmeter
