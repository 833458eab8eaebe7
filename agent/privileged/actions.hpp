// Everything that jobmeter can write to the hardware. In the agent, only the keeper uses it to write.
#pragma once

#include "agent/privileged/control_driver.hpp"

namespace jobmeter {

// Three set up counters for which the kernel has no driver. Then come two for each control.
enum class Action : unsigned char { enable_clock, unfreeze, program_mesh, first_control };

constexpr size_t action_count = static_cast<size_t>(Action::first_control) + 2 * controls.size();

// It tells what would refuse the control, and changes nothing.
constexpr Action action_to_vet(const Control& control) {
    return static_cast<Action>(static_cast<size_t>(Action::first_control) + 2 * row_of(control));
}

constexpr Action action_to_hold(const Control& control) {
    return static_cast<Action>(static_cast<size_t>(action_to_vet(control)) + 1);
}

// What the agent will ask for, with all values. It is fixed before the drop.
struct Intent {
    bool clock_by_msr = false;
    size_t chas_by_msr = 0;
    HeldRanges held;
    bool restores_all_cpus = false;  // and not only the caller's
};

class Actions {
public:
    // Opens all that it may need, so it must be privileged. Nothing else does.
    Actions(Kernel& kernel, const Socket& socket, const Intent& intent, std::string folder = saved_folder);

    Refusal act(Action action);

    SocketWriter& writer() { return writer_; }

private:
    void add_clock();
    void add_mesh();
    Refusal enable_clock();
    Refusal unfreeze();
    Refusal program_mesh();

    const UncoreFacts facts_;
    Intent intent_;
    SocketWriter writer_;
    std::vector<std::unique_ptr<ControlDriver>> drivers_;  // by row
};

// For the record: a way to read each control's present limits. Opening them needs privilege.
LimitsReaders open_limits_readers(Kernel& kernel, const Socket& socket, const HeldRanges& held = {});

}  // namespace jobmeter
