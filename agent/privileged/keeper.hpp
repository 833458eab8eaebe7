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

    // Empty when done; otherwise why not, which has this remedy.
    std::string ask(Action action);
    const std::string& remedy(Action action) const { return remedies_[static_cast<size_t>(action)]; }

    // These return once the process has restored what it must, and ended. False if a setting may be left.
    bool finish();
    void dismiss_if_idle();

private:
    Refusal request(Action action);

    Intent intent_;
    std::array<Refusal, 4> refusals_;  // for each action, those known before any attempt
    std::array<std::string, 4> remedies_;
    Fd connection_;
    bool may_hold_settings_ = false;
};

// All that would refuse a frequency to the caller. It needs the agent's privilege, and changes no setting.
std::vector<Obstacle> frequency_obstacles(Kernel& kernel, const Socket& socket);

}  // namespace jobmeter
