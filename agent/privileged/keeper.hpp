// A writable MSR descriptor is as good as root, so only this small process has one. It takes four requests without
// arguments, and restores what it changed when the agent ends, in whatever way.
#pragma once

#include <array>

#include "agent/privileged/controls.hpp"

namespace jobmeter {

class Keeper {
public:
    // Forks it while the agent is still privileged, if the policy lets the caller write anything.
    Keeper(Kernel& kernel, const Socket& socket, const Intent& intent);

    const Intent& intent() const { return intent_; }
    bool may(Action action) const { return refusals_[static_cast<size_t>(action)].empty(); }

    // Empty when done; otherwise why not.
    std::string ask(Action action);

    // These return once the process has restored what it must, and ended. False if a setting may be left.
    bool finish();
    void dismiss_if_idle();

private:
    Intent intent_;
    std::array<std::string, 4> refusals_;  // by the policy, for each action
    Fd connection_;
    bool may_hold_settings_ = false;
};

}  // namespace jobmeter
