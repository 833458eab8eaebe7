#include "agent/privileged/keeper.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <csignal>

#include "agent/privileged/drop.hpp"
#include "agent/privileged/policy.hpp"

namespace jobmeter {
namespace {

constexpr const char* right_for_action[] = {"uncore-clock", "uncore-clock", "events", "uncore-frequency"};
constexpr int keeper_patience_ms = 4000;

bool is_readable_soon(int fd) {
    pollfd watched{fd, POLLIN, 0};
    return TEMP_FAILURE_RETRY(poll(&watched, 1, keeper_patience_ms)) > 0;
}

// A frequency acts on the whole socket, whoever else runs there.
Refusal frequency_refusal(Kernel& kernel) {
    Caller caller = real_caller();
    if (caller.uid != 0) caller.partial_socket = partial_socket(kernel);
    return refusal_by_policy(policy_path, caller, right_for_action[static_cast<size_t>(Action::hold_frequency)]);
}

}  // namespace

std::vector<Obstacle> frequency_obstacles(Kernel& kernel, const Socket& socket) {
    if (Refusal lacking = lacks_frequency_control(kernel, socket)) return {*lacking};
    const Refusal by_policy = frequency_refusal(kernel);
    const Controls controls(kernel, socket, {});
    std::vector<Obstacle> obstacles;
    for (const Refusal& refusal : {by_policy, controls.obstacle_to_frequency(),
                                   by_policy ? Refusal() : controls.probe_lockdown(), SavedFolder(kernel).obstacle()}) {
        // One remedy may serve for both the hardware and the folder.
        if (refusal && !(refusal->is_privilege && !obstacles.empty() && obstacles.back().is_privilege))
            obstacles.push_back(*refusal);
    }
    return obstacles;
}

Keeper::Keeper(Kernel& kernel, const Socket& socket, const Intent& intent) : intent_(intent) {
    bool may_write = false;
    for (size_t action = 0; action < refusals_.size(); ++action) {
        refusals_[action] = refusal_by_policy(policy_path, real_caller(), right_for_action[action]);
        may_write |= !refusals_[action];
    }
    if (intent.uncore) {
        const Refusal lacking = lacks_frequency_control(kernel, socket);
        refusals_[static_cast<size_t>(Action::hold_frequency)] = lacking ? lacking : frequency_refusal(kernel);
    }
    int ends[2];
    if (!may_write || socket.cpu.vendor != Vendor::intel ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    connection_ = Fd(ends[0]);
    const Fd agent(ends[1]);
    if (fork() != 0) return;

    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, nullptr);
    prctl(PR_SET_NAME, "jobmeter-keeper");
    close_descriptors_except(agent.get());  // or events that the agent discards would go on taking counters
    const SavedFolder folder(kernel);
    folder.tidy();
    std::optional<Controls> controls(std::in_place, kernel, socket, intent);
    drop_privilege();
    controls->restore();
    for (unsigned char action = 0; recv(agent.get(), &action, 1, 0) == 1 && action < refusals_.size();) {
        const Refusal refusal =
            refusals_[action] ? refusals_[action] : controls->act(Action{static_cast<char>(action)});
        const std::string outcome = refusal ? refusal->reason + '\n' + refusal->remedy : "";
        send(agent.get(), outcome.c_str(), outcome.size() + 1, MSG_NOSIGNAL);
    }
    const bool is_restored = !controls->restore();
    controls.reset();
    folder.tidy();  // which only root still can; after another user, the next keeper does it
    if (is_restored) send(agent.get(), "", 1, MSG_NOSIGNAL);
    _exit(0);
}

Refusal Keeper::request(Action action) {
    if (const Refusal& refusal = refusals_[static_cast<size_t>(action)]) return refusal;
    if (!connection_) return Obstacle{"the agent has no process for writes", "raise ulimit -u and -n"};
    may_hold_settings_ |= action != Action::unfreeze;
    std::array<char, 4096> buffer{};
    if (send(connection_.get(), &action, 1, MSG_NOSIGNAL) == 1 && is_readable_soon(connection_.get()) &&
        recv(connection_.get(), buffer.data(), buffer.size() - 1, 0) > 0) {
        const std::string outcome = buffer.data();
        const size_t end = outcome.find('\n');
        return outcome.empty() ? Refusal() : Obstacle{outcome.substr(0, end), outcome.substr(end + 1)};
    }
    connection_.reset();
    return Obstacle{"the write did not return", "try again, and see the kernel's log"};
}

std::string Keeper::ask(Action action) {
    const Obstacle obstacle = request(action).value_or(Obstacle{});
    remedies_[static_cast<size_t>(action)] = obstacle.remedy;
    return obstacle.reason;
}

bool Keeper::finish() {
    char outcome = 0;
    const bool restored = connection_ && shutdown(connection_.get(), SHUT_WR) == 0 &&
                          is_readable_soon(connection_.get()) && recv(connection_.get(), &outcome, 1, 0) == 1;
    connection_.reset();
    return restored || !may_hold_settings_;
}

void Keeper::dismiss_if_idle() {
    if (!may_hold_settings_) finish();
}

}  // namespace jobmeter
