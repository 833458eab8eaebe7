// Runs the user's command as a child that signals reach exactly as they would without jobmeter.
//
// The child stays in this process's group, so it gets the signals of a terminal, of killpg and of a batch system by
// itself. Only one that was sent to this process alone must be passed on. A second, idle child in the group tells
// the two cases apart: it has the signal pending too, or it has not.
#pragma once

#include <csignal>
#include <functional>

#include "agent/base/fd.hpp"

namespace jobmeter {

class Child {
public:
    // `become` runs in the child, with the signal mask and dispositions that this process was given.
    explicit Child(const std::function<void()>& become);

    // Returns the wait status. Signals stay blocked afterwards.
    int wait();
    // The last signal that asked for the job's end meanwhile, or 0.
    int interruption() const { return interruption_; }
    // From now on, a signal ends this process.
    void stop_catching_signals();

private:
    void start_witness();
    bool witness_also_got(int number);
    void pass_on(int number);

    sigset_t caught_{}, mask_before_{};
    pid_t pid_ = -1, witness_ = -1;
    int interruption_ = 0;
    Fd to_witness_;
};

// With the same exit status, or by the same signal.
[[noreturn]] void end_like(int wait_status);

}  // namespace jobmeter
