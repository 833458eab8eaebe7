#include "launcher/rank/container_init.hpp"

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

bool would_end_the_leader(Kernel& kernel, bool is_rank) {
    if (getpid() == 1) return true;
    return is_in_pid_container() &&
           (is_rank ? launch_daemon_of(kernel, getpid(), own_environment()) == 0 : getppid() == 1);
}

// Returns whether it has ended, if there was one in this namespace.
bool wait_for_leader(Kernel& kernel, Nanoseconds deadline) {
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
        if (number > 0 && number != SIGCHLD) deadline = std::min(deadline, clock_ns() + failure_patience);
    }
    return !has_leader();
}

}  // namespace

void keep_container_alive(Kernel& kernel, bool is_rank, const std::string& leader) {
    if (!would_end_the_leader(kernel, is_rank)) return;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    Child child;
    if (child.is_this_process()) return;
    const int wait_status = child.wait();
    try {
        if (!wait_for_leader(kernel, clock_ns() + (wait_status == 0 ? success_patience : failure_patience))) {
            connect_to_leader(leader).send(message::Finish{});
            wait_for_leader(kernel, clock_ns() + finishing_patience);
        }
    } catch (const std::exception&) {
        // The caller would take this for a failure to measure, and start the program a second time.
    }
    end_like(wait_status);
}

}  // namespace jobmeter
