#include "launcher/rank/waiting_parent.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>

#include "launcher/node/election.hpp"
#include "launcher/process/child.hpp"
#include "launcher/process/processes.hpp"

namespace jobmeter {
namespace {

// For the node's other ranks. Not for long, since they may end only once the launcher has seen this one's end.
constexpr Nanoseconds success_patience = 10 * second, failure_patience = second;
constexpr Nanoseconds finishing_patience = 20 * second;

bool is_first_of_container(Kernel& kernel, bool is_rank) {
    if (getpid() == 1) return true;
    return is_in_pid_container() &&
           (is_rank ? launch_daemon_of(kernel, getpid(), own_environment()) == 0 : getppid() == 1);
}

// A shell's next command must not be held up, as other ranks may be waiting for it.
bool is_slurm_task(Kernel& kernel, const Identity& identity) {
    return identity.world.launcher == "slurm" && is_launch_daemon(name_of(kernel, getppid()));
}

bool do_other_tasks_live(Kernel& kernel) {
    return std::ranges::any_of(children_of(kernel, getppid()),
                               [&](pid_t pid) { return pid != getpid() && !unique_name_of(kernel, pid).empty(); });
}

// Returns whether it has ended, if there was one in this namespace. With `outlasts_tasks`, the patience counts from the
// end of the step's other tasks, for which Slurm waits anyway.
bool wait_for_leader(Kernel& kernel, Nanoseconds patience, bool outlasts_tasks = false) {
    Nanoseconds deadline = clock_ns() + patience;
    const auto has_leader = [&] {
        while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
        const std::vector<pid_t> children = children_of(kernel, getpid());
        // Without a /proc of this namespace, any child may be the leader.
        if (!status_of(kernel, getpid())) return waitpid(-1, nullptr, WNOHANG) == 0;
        return std::ranges::any_of(children, [&](pid_t child) { return name_of(kernel, child) == leader_name; });
    };
    sigset_t endings;
    sigemptyset(&endings);
    for (const int number : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&endings, number);
    for (const timespec interval = as_timespec(100 * millisecond); has_leader() && clock_ns() < deadline;) {
        const int number = sigtimedwait(&endings, nullptr, &interval);
        if (number > 0 && number != SIGCHLD) {
            deadline = std::min(deadline, clock_ns() + failure_patience);
            outlasts_tasks = false;
        }
        if (outlasts_tasks && do_other_tasks_live(kernel)) deadline = clock_ns() + patience;
    }
    return !has_leader();
}

}  // namespace

void stay_if_the_leader_needs_it(Kernel& kernel, const LeaderTask& task) {
    const bool is_in_container = is_first_of_container(kernel, !task.first.world.provisional);
    if (!is_in_container && !(task.settings.keeps_step_alive() && is_slurm_task(kernel, task.first))) return;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    Child child;
    if (child.is_this_process()) return;
    const int wait_status = child.wait();
    const Nanoseconds patience = wait_status == 0 ? success_patience : failure_patience;
    try {
        // A failure is passed on soon, as the other ranks may be waiting for the one that has failed.
        if (!wait_for_leader(kernel, patience, !is_in_container && wait_status == 0) && is_in_container) {
            connect_to_leader(task.address()).send(message::Finish{});
            wait_for_leader(kernel, finishing_patience);
        }
    } catch (const std::exception&) {
        // The caller would take this for a failure to measure, and start the program a second time.
    }
    end_like(wait_status);
}

}  // namespace jobmeter
