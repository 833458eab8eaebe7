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

}  // namespace

Keeper::Keeper(Kernel& kernel, const Socket& socket, const Intent& intent) : intent_(intent) {
    bool may_write = false;
    for (size_t action = 0; action < refusals_.size(); ++action) {
        refusals_[action] = refusal_by_policy(policy_path, real_caller(), right_for_action[action]);
        may_write |= refusals_[action].empty();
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
    Controls controls(kernel, socket, intent);
    drop_privilege();
    controls.restore();
    for (unsigned char action = 0; recv(agent.get(), &action, 1, 0) == 1 && action < refusals_.size();) {
        const std::string outcome =
            refusals_[action].empty() ? controls.act(Action{static_cast<char>(action)}) : refusals_[action];
        send(agent.get(), outcome.c_str(), outcome.size() + 1, MSG_NOSIGNAL);
    }
    if (controls.restore()) send(agent.get(), "", 1, MSG_NOSIGNAL);
    _exit(0);
}

std::string Keeper::ask(Action action) {
    if (!may(action)) return refusals_[static_cast<size_t>(action)];
    if (!connection_) return "jobmeter knows no way to do that on this processor";
    may_hold_settings_ |= action != Action::unfreeze;
    std::array<char, 512> outcome{};
    if (send(connection_.get(), &action, 1, MSG_NOSIGNAL) == 1 && is_readable_soon(connection_.get()) &&
        recv(connection_.get(), outcome.data(), outcome.size() - 1, 0) > 0) {
        return outcome.data();
    }
    connection_.reset();
    return "the write did not return";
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
