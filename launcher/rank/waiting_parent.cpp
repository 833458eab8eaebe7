#include "launcher/rank/waiting_parent.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "launcher/node/election.hpp"
#include "launcher/process/child.hpp"
#include "launcher/process/processes.hpp"

namespace jobmeter {
namespace {

// Not for long, since other ranks may end only once the launcher has seen this one's end.
constexpr Nanoseconds success_patience = 10 * second, failure_patience = second;
constexpr Nanoseconds finishing_patience = 20 * second;

// By these names the step's other tasks know whether this one's rank has ended.
constexpr const char *name_of_wrapper = "jobmeter", *name_when_ending = "jobmeter-ending";

bool is_first_of_container(Kernel& kernel, bool is_rank) {
    if (getpid() == 1) return true;
    return is_in_pid_container() &&
           (is_rank ? launch_daemon_of(kernel, getpid(), own_environment()) == 0 : getppid() == 1);
}

bool is_of_step(Kernel& kernel, pid_t pid, const Identity& identity) {
    return identify_rank(kernel, pid, environment_of(kernel, pid)).value_or(Identity{}).world.id == identity.world.id;
}

bool must_keep_step_open(Kernel& kernel, const LeaderTask& task) {
    // Not below a shell, whose next command other ranks may be waiting for.
    if (task.first.world.launcher != "slurm" || !is_launch_daemon(name_of(kernel, getppid())) ||
        !is_in_cgroup_of_step(kernel))
        return false;
    const auto leader = connect_to_leader(task.address()).peer_of_same_user();
    return !leader || is_of_step(kernel, *leader, task.first);  // that of a script is outside
}

// Those of the step's other tasks that have not ended their rank. Each task takes its new name before it looks, so of
// two that end together at least one finds itself the last.
std::set<std::string> names_of_running_tasks(Kernel& kernel) {
    std::set<std::string> names;
    for (const pid_t pid : children_of(kernel, getppid())) {
        const auto status = status_of(kernel, pid);
        if (!status || status->has_ended() || status->name == name_when_ending || status->name == leader_name) continue;
        if (*names.insert(status->name).first == name_of_wrapper) break;
    }
    return names;
}

// Returns whether it has ended. A signal that asks for the job's end cuts the patience short.
bool wait_for_leader(const std::function<bool()>& has_leader, Nanoseconds patience) {
    Nanoseconds deadline = clock_ns() + patience;
    sigset_t endings;
    sigemptyset(&endings);
    for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&endings, number);
    for (const timespec interval = as_timespec(2 * millisecond); has_leader() && clock_ns() < deadline;) {
        if (sigtimedwait(&endings, nullptr, &interval) > 0)
            deadline = std::min(deadline, clock_ns() + failure_patience);
    }
    return !has_leader();
}

void outlive_leader_in_container(Kernel& kernel, const LeaderTask& task, Nanoseconds patience) {
    const auto has_leader = [&] {
        while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
        const std::vector<pid_t> children = children_of(kernel, getpid());
        // Without a /proc of this namespace, any child may be the leader.
        if (!status_of(kernel, getpid())) return waitpid(-1, nullptr, WNOHANG) == 0;
        return std::ranges::any_of(children, [&](pid_t child) { return name_of(kernel, child) == leader_name; });
    };
    if (wait_for_leader(has_leader, patience)) return;
    connect_to_leader(task.address()).send(message::Finish{});
    wait_for_leader(has_leader, finishing_patience);
}

void outlive_leader_of_step(Kernel& kernel, const LeaderTask& task, Nanoseconds patience) {
    prctl(PR_SET_NAME, name_when_ending);
    // A task without the wrapper does not wait, though it may yet start one.
    const std::set<std::string> others = names_of_running_tasks(kernel);
    if (others.contains(name_of_wrapper)) return;
    // It may be waiting for ranks that have no wrapper, or serving another step, and cannot outlive this one.
    if (others.empty()) {
        const Channel channel = connect_to_leader(task.address());
        if (is_of_step(kernel, channel.peer_of_same_user().value_or(0), task.first)) channel.send(message::Finish{});
    }
    for (const std::string& name : kernel.list("/proc")) {
        const pid_t pid = parse_integer<pid_t>(name).value_or(0);
        if (name_of(kernel, pid) != leader_name || !is_of_step(kernel, pid, task.first)) continue;
        const ProcessWatch leader(kernel, pid);
        const auto needs_this_task = [&] {
            return !leader.has_ended(true) &&
                   (others.empty() || !names_of_running_tasks(kernel).contains(name_of_wrapper));
        };
        wait_for_leader(needs_this_task, patience);
    }
}

}  // namespace

bool is_in_cgroup_of_step(Kernel& kernel) {
    // A batch script's is "step_batch", and lasts as long as the job.
    const std::string groups = kernel.read_text(proc_file(getpid(), "cgroup")).value_or("");
    return std::ranges::any_of(split(groups, '/'), [](std::string_view name) {
        return name.starts_with("step_") && name.find_first_of("0123456789") == std::strlen("step_");
    });
}

void stay_if_the_leader_needs_it(Kernel& kernel, const LeaderTask& task) {
    const bool is_in_container = is_first_of_container(kernel, !task.first.world.provisional);
    if (!is_in_container && !must_keep_step_open(kernel, task)) return;
    if (is_in_container) prctl(PR_SET_CHILD_SUBREAPER, 1);
    // A node's tasks share the first one's group. A lone rank can lead its own, as Slurm finds it by the cgroup.
    Child child(!is_in_container && task.first.local_size == 1 ? Child::Group::passes_to_child : Child::Group::stays);
    if (child.is_this_process()) return;
    prctl(PR_SET_NAME, name_of_wrapper);  // a copy that srun has broadcast has another
    const int wait_status = child.wait();
    const Nanoseconds patience = wait_status == 0 ? success_patience : failure_patience;
    try {
        (is_in_container ? outlive_leader_in_container : outlive_leader_of_step)(kernel, task, patience);
    } catch (const std::exception&) {
        // The caller would take this for a failure to measure, and start the program a second time.
    }
    end_like(wait_status);
}

}  // namespace jobmeter
