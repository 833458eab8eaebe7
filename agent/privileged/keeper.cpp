#include "agent/privileged/keeper.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>

#include "agent/privileged/drop.hpp"

namespace jobmeter {
namespace {

constexpr int keeper_patience_ms = 4000;

bool is_readable_soon(int fd) {
    pollfd watched{fd, POLLIN, 0};
    return TEMP_FAILURE_RETRY(poll(&watched, 1, keeper_patience_ms)) > 0;
}

Refusal policy_against_holding(const Control& control, Kernel& kernel, const std::string& policy, bool has_own_rights) {
    Caller caller = real_caller();
    if (caller.uid != 0 && control.scope == ControlScope::whole_socket) caller.partial_socket = partial_socket(kernel);
    Refusal refusal = refusal_by_policy(policy, caller, control.right);
    // An allow list does not say that a job may slow the others on its socket.
    if (refusal && has_own_rights)
        return refusal_by_rules(std::string("allow ") + control.right + " everyone", caller, control.right);
    return refusal;
}

bool has_anything_to_write(Kernel& kernel, const Socket& socket) {
    const auto exists = [&](const Control& control) { return !driver_for(control, kernel, socket)->lacking(); };
    return socket.cpu.vendor == Vendor::intel || std::any_of(controls.begin(), controls.end(), exists);
}

// An answer is empty for success, or else the cause as one digit, the reason, a newline and the remedy.
void answer(const Fd& agent, const Refusal& refusal) {
    const std::string text =
        refusal ? std::to_string(static_cast<int>(refusal->cause)) + refusal->reason + '\n' + refusal->remedy : "";
    send(agent.get(), text.c_str(), text.size() + 1, MSG_NOSIGNAL);
}

Refusal refusal_in(const std::string& text) {
    if (text.empty()) return std::nullopt;
    const size_t newline = text.find('\n');
    return Obstacle{text.substr(1, newline - 1), text.substr(newline + 1), static_cast<Cause>(text[0] - '0')};
}

}  // namespace

std::vector<Obstacle> obstacles_to_holding(const Control& control, Kernel& kernel, const Socket& socket) {
    const auto driver = driver_for(control, kernel, socket);
    if (Refusal lacking = driver->lacking()) return {*lacking};
    const bool has_own_rights = writes_with_own_rights(kernel, socket);
    const std::string folder = has_own_rights ? own_saved_folder() : saved_folder;
    const Refusal by_policy = policy_against_holding(control, kernel, policy_path, has_own_rights);
    SocketWriter writer(kernel, socket, folder, false);
    driver->open(writer, Purpose::check);
    Refusal by_hardware = driver->obstacle(writer), by_folder = SavedFolder(kernel, folder).obstacle();
    if (!by_policy && !by_hardware) by_hardware = driver->probe(writer);
    // The capability that opens the hardware opens the folder too.
    if (by_hardware && by_folder && by_hardware->cause == Cause::denied && by_folder->cause == Cause::denied)
        by_folder.reset();

    std::vector<Obstacle> obstacles;
    for (const Refusal& refusal : {by_policy, by_hardware, by_folder}) {
        if (refusal) obstacles.push_back(*refusal);
    }
    return obstacles;
}

Keeper::Keeper(Kernel& kernel, const Socket& socket, const Intent& intent, const std::string& policy,
               const std::string& folder)
    : intent_(intent) {
    const bool has_own_rights = writes_with_own_rights(kernel, socket);
    const auto refusal_for = [&](std::string_view right) { return refusal_by_policy(policy, real_caller(), right); };
    const auto refuse = [this](const Control& control, const Refusal& refusal) {
        refusal_of(action_to_vet(control)) = refusal_of(action_to_hold(control)) = refusal;
    };
    if (!has_own_rights) refusal_of(Action::enable_clock) = refusal_of(Action::unfreeze) = refusal_for(clock_right);
    refusal_of(Action::program_mesh) = refusal_for(events_right);
    for (const Control& control : controls) refuse(control, refusal_for(control.right));
    // Whoever has any right gets a keeper, since it also restores what a killed job has left.
    const bool may_write = !std::all_of(refusals_.begin(), refusals_.end(), std::mem_fn(&Refusal::has_value));
    for (const auto& [control, range] : intent.held) {
        const Refusal lacking = driver_for(*control, kernel, socket)->lacking();
        refuse(*control, lacking ? lacking : policy_against_holding(*control, kernel, policy, has_own_rights));
    }

    int ends[2];
    if (!may_write || !has_anything_to_write(kernel, socket) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    connection_ = Fd(ends[0]);
    const Fd agent(ends[1]);
    if (fork() == 0) serve(agent, kernel, socket, has_own_rights ? own_saved_folder() : folder);
}

void Keeper::serve(const Fd& agent, Kernel& kernel, const Socket& socket, const std::string& folder) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, nullptr);
    prctl(PR_SET_NAME, "jobmeter-keeper");
    close_descriptors_except(agent.get());  // or events that the agent discards would go on taking counters
    const SavedFolder saved(kernel, folder);
    saved.tidy();
    std::optional<Actions> actions(std::in_place, kernel, socket, intent_, folder);
    drop_privilege();
    actions->writer().restore();
    for (unsigned char action = 0; recv(agent.get(), &action, 1, 0) == 1 && action < action_count;)
        answer(agent, refusals_[action] ? refusals_[action] : actions->act(Action{action}));
    const bool is_restored = !actions->writer().restore();
    actions.reset();
    saved.tidy();  // which only root still can; after another user, the next keeper does it
    if (is_restored) answer(agent, std::nullopt);
    _exit(0);
}

Refusal Keeper::ask(Action action) {
    if (const Refusal& refusal = refusal_of(action)) return refusal;
    if (!connection_) return Obstacle{"the agent has no process for writes", "raise ulimit -u and -n", Cause::denied};
    may_hold_settings_ |= action != Action::unfreeze;
    std::array<char, 4096> buffer{};
    if (send(connection_.get(), &action, 1, MSG_NOSIGNAL) == 1 && is_readable_soon(connection_.get()) &&
        recv(connection_.get(), buffer.data(), buffer.size() - 1, 0) > 0) {
        return refusal_in(buffer.data());
    }
    connection_.reset();
    return Obstacle{"the write did not return", "try again, and see the kernel's log", Cause::stalled};
}

std::vector<Missing> Keeper::hold_controls() {
    std::vector<Missing> refused;
    for (const auto& [control, range] : intent_.held) {
        if (const Refusal refusal = ask(action_to_vet(*control))) refused.push_back(refusal->of(control->name));
    }
    for (const auto& [control, range] : intent_.held) {
        if (!refused.empty()) break;
        if (const Refusal refusal = ask(action_to_hold(*control))) refused.push_back(refusal->of(control->name));
    }
    if (!refused.empty() && finish()) may_hold_settings_ = false;
    return refused;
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
