#include "launcher/rank/waiting_parent.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>

#include "launcher/node/election.hpp"
#include "launcher/process/child.hpp"
#include "launcher/process/processes.hpp"

namespace jobmeter {
namespace {

// For the node's other ranks. Not for long, since they may end only once the launcher has seen this one's end.
constexpr Nanoseconds long_patience = 10 * second, short_patience = second;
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
            deadline = std::min(deadline, clock_ns() + short_patience);
            outlasts_tasks = false;
        }
        if (outlasts_tasks && do_other_tasks_live(kernel)) deadline = clock_ns() + patience;
    }
    return !has_leader();
}

// Returns only in the child.
void stay_as_parent(const std::function<void()>& at_first, const std::function<void(bool has_succeeded)>& at_last) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    Child child;
    if (child.is_this_process()) return;
    at_first();
    const int wait_status = child.wait();
    try {
        at_last(wait_status == 0);
    } catch (const std::exception&) {
        // The caller would take this for a failure to measure, and start the program a second time.
    }
    end_like(wait_status);
}

}  // namespace

void stay_if_first_of_container(Kernel& kernel, const LeaderTask& task) {
    if (!is_first_of_container(kernel, !task.first.world.provisional)) return;
    stay_as_parent([] {},
                   [&](bool has_succeeded) {
                       if (wait_for_leader(kernel, has_succeeded ? long_patience : short_patience)) return;
                       connect_to_leader(task.address()).send(message::Finish{});
                       wait_for_leader(kernel, finishing_patience);
                   });
}

bool is_in_cgroup_of_step(Kernel& kernel) {
    // A batch script's is "step_batch", and lasts as long as the job.
    const std::string groups = kernel.read_text(proc_file(getpid(), "cgroup")).value_or("");
    return std::ranges::any_of(split(groups, '/'), [](std::string_view name) {
        return name.starts_with("step_") && name.find_first_of("0123456789") == std::strlen("step_");
    });
}

void stay_if_task_of_step(Kernel& kernel, const LeaderTask& task, Fd& listener) {
    const bool has_controls = !task.settings.held.empty();
    if (!is_slurm_task(kernel, task.first) || !(has_controls || is_in_cgroup_of_step(kernel))) return;
    stay_as_parent([&] { listener.reset(); },
                   [&](bool has_succeeded) {
                       // The other tasks may be waiting for the one that has failed, and keep the step open themselves.
                       if (!has_succeeded && do_other_tasks_live(kernel)) return;
                       if (wait_for_leader(kernel, short_patience, has_succeeded) || !has_succeeded) return;
                       // One that still takes ranks may be serving another step, for as long as that lasts.
                       if (has_controls || !connect_to_leader(task.address())) wait_for_leader(kernel, long_patience);
                   });
}

}  // namespace jobmeter
