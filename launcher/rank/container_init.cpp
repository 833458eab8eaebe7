#include "launcher/rank/container_init.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <limits>

#include "launcher/node/election.hpp"
#include "launcher/process/child.hpp"
#include "launcher/process/processes.hpp"

namespace jobmeter {
namespace {

// After a failure, which the launcher must hear of before the node's other ranks can end.
constexpr Nanoseconds failure_patience = second;

bool would_end_the_leader(Kernel& kernel, bool is_rank) {
    if (getpid() == 1) return true;
    return is_in_pid_container() &&
           (is_rank ? launch_daemon_of(kernel, getpid(), own_environment()) == 0 : getppid() == 1);
}

// The leader serves all ranks of the node, so it may go on for long.
void wait_for_leader(Kernel& kernel, Nanoseconds deadline) {
    const auto has_leader = [&] {
        while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
        const std::vector<pid_t> children = children_of(kernel, getpid());
        // Without a /proc of this namespace, any child may be the leader.
        if (!status_of(kernel, getpid())) return waitpid(-1, nullptr, WNOHANG) == 0;
        return std::ranges::any_of(children, [&](pid_t child) {
            return status_of(kernel, child).value_or(ProcessStatus{}).name == leader_name;
        });
    };
    sigset_t endings;
    sigemptyset(&endings);
    for (const int number : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&endings, number);
    for (const timespec interval = as_timespec(100 * millisecond); has_leader() && clock_ns() < deadline;) {
        const int number = sigtimedwait(&endings, nullptr, &interval);
        if (number > 0 && number != SIGCHLD) deadline = std::min(deadline, clock_ns() + failure_patience);
    }
}

}  // namespace

void keep_container_alive(Kernel& kernel, bool is_rank) {
    if (!would_end_the_leader(kernel, is_rank)) return;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    Child child;
    if (child.is_this_process()) return;
    const int wait_status = child.wait();
    wait_for_leader(kernel, wait_status == 0 ? std::numeric_limits<Nanoseconds>::max() : clock_ns() + failure_patience);
    end_like(wait_status);
}

}  // namespace jobmeter
