// A writable MSR descriptor is as good as root, so only this small process has one. It takes two requests without
// arguments, and restores what it changed when the agent ends, in whatever way.
#pragma once

#include <string>

#include "agent/hardware/socket.hpp"

namespace jobmeter {

class Keeper {
public:
    enum Request : char { enable_clock = 'e', unfreeze = 'u' };

    Keeper() = default;

    // Forks it while the agent is still privileged, if the policy lets the caller write and there is anything to
    // write. `clock_by_msr`: no perf event serves the uncore clock.
    static Keeper start(Kernel& kernel, const Socket& socket, bool clock_by_msr);

    // Empty when done; otherwise why not.
    std::string ask(Request request);

    // Ends the process at once if it holds nothing that must be restored.
    void dismiss_if_idle();

    // Returns once everything is restored.
    void finish();

private:
    Fd connection_;
    std::string absent_ = "this processor has no register for it";
    bool holds_settings_ = false;
};

}  // namespace jobmeter
