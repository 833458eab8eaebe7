#include "launcher/outer/child.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "agent/base/error.hpp"
#include "agent/base/kernel.hpp"
#include "agent/protocol/channel.hpp"
#include "launcher/host.hpp"
#include "launcher/processes.hpp"

namespace jobmeter {
namespace {

// A batch system signals a job's processes one after another.
constexpr Nanoseconds witness_patience = 20 * millisecond;

bool is_job_control_stop(int number) { return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU; }

// So a SIGKILL, which cannot be passed on, reaches the child too.
void die_with(pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) raise(SIGKILL);
}

}  // namespace

Child::Child(const std::function<void()>& become) {
    sigfillset(&caught_);
    for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&caught_, number);
    sigprocmask(SIG_BLOCK, &caught_, &mask_before_);
    const auto child_disposition = signal(SIGCHLD, SIG_DFL);  // if ignored, there would be no status to collect
    start_witness();

    const pid_t parent = getpid();
    pid_ = fork();
    if (pid_ < 0) throw Error(fmt::format("cannot start the job ({})", error_text(errno)), "raise ulimit -u");
    if (pid_ == 0) {
        die_with(parent);
        signal(SIGCHLD, child_disposition);
        sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
        become();
        _exit(1);
    }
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
    for (char number = 0; read(far_end.get(), &number, 1) == 1;) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, number);
        const timespec patience = as_timespec(witness_patience);
        const char got = sigtimedwait(&only, nullptr, &patience) == number ? number : '\0';
        send(far_end.get(), &got, 1, MSG_NOSIGNAL);
    }
    _exit(0);
}

bool Child::witness_also_got(int number) {
    const timeval patience{1, 0};
    setsockopt(to_witness_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    char byte = static_cast<char>(number);
    return send(to_witness_.get(), &byte, 1, MSG_NOSIGNAL) == 1 &&
           TEMP_FAILURE_RETRY(recv(to_witness_.get(), &byte, 1, 0)) == 1 && byte == number;
}

void Child::pass_on(int number) {
    const bool went_to_the_group = witness_also_got(number);
    if (!went_to_the_group) {
        kill(pid_, number);
    } else if (const pid_t group = getpgid(pid_); group == pid_) {
        killpg(group, number);  // it has made a group of its own, where without jobmeter it would have led this one
    }
}

int Child::wait() {
    bool child_is_stopped = false, stop_was_asked = false;
    for (int status = 0;;) {
        const int number = sigwaitinfo(&caught_, nullptr);
        if (number == SIGCHLD) {
            while (waitpid(pid_, &status, WNOHANG | WUNTRACED | WCONTINUED) == pid_) {
                child_is_stopped = WIFSTOPPED(status);
                if (!WIFEXITED(status) && !WIFSIGNALED(status)) continue;
                if (witness_ > 0 && kill(witness_, SIGKILL) == 0) waitpid(witness_, nullptr, 0);
                return status;
            }
        } else if (number > 0) {
            stop_was_asked = is_job_control_stop(number) || (stop_was_asked && number != SIGCONT);
            if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT) interruption_ = number;
            pass_on(number);
        }
        // The shell waits for this process to stop, after a Ctrl-Z that has stopped the job.
        if (child_is_stopped && std::exchange(stop_was_asked, false)) raise(SIGSTOP);
    }
}

void Child::stop_catching_signals() {
    // Those that came with the job's end were meant for the job.
    for (const timespec now{}; sigtimedwait(&caught_, nullptr, &now) > 0;) continue;
    sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
}

void end_like(int wait_status) {
    if (WIFSIGNALED(wait_status)) {
        prctl(PR_SET_DUMPABLE, 0);  // the job's own core file is the one that matters
        signal(WTERMSIG(wait_status), SIG_DFL);
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, WTERMSIG(wait_status));
        sigprocmask(SIG_UNBLOCK, &only, nullptr);
        raise(WTERMSIG(wait_status));
    }
    _exit(exit_status_from(wait_status));
}

}  // namespace jobmeter
