// A writable MSR descriptor is as good as root, so only this small process has one. A request is one byte, which names
// an action and carries no value. The keeper restores what it changed when the agent ends, in whatever way.
#pragma once

#include <array>

#include "agent/privileged/actions.hpp"
#include "agent/privileged/policy.hpp"

namespace jobmeter {

class Keeper {
public:
    // Forks it while the agent is still privileged, if the policy lets the caller write anything.
    Keeper(Kernel& kernel, const Socket& socket, const Intent& intent, const std::string& policy = policy_path,
           const std::string& folder = saved_folder);

    const Intent& intent() const { return intent_; }

    // Empty when done.
    Refusal ask(Action action);
    // All of the intent's or none. Returns those that cannot be held, under their names; the keeper has then ended.
    std::vector<Missing> hold_controls();

    // These return once the process has restored what it must, and ended. False if a setting may be left.
    bool finish();
    void dismiss_if_idle();

private:
    Refusal& refusal_of(Action action) { return refusals_[static_cast<size_t>(action)]; }
    [[noreturn]] void serve(const Fd& agent, Kernel& kernel, const Socket& socket, const std::string& folder);

    Intent intent_;
    std::array<Refusal, action_count> refusals_;  // those known before any attempt
    Fd connection_;
    bool may_hold_settings_ = false;
};

// All that would refuse the control to the caller. It needs the agent's privilege, and changes no setting.
std::vector<Obstacle> obstacles_to_holding(const Control& control, Kernel& kernel, const Socket& socket);

}  // namespace jobmeter
