// Runs the user's command as a child that signals reach exactly as they would without jobmeter.
//
// The child stays in this process's group, so it gets the signals of a terminal, of killpg and of a batch system by
// itself. Only one that was sent to this process alone must be passed on. A second, idle child in the group tells
// the two cases apart: it has the signal pending too, or it has not.
//
// A shell watches only this process, so it stops when the child does. The witness wakes it when the child runs again.
#pragma once

#include <csignal>
#include <cstdint>
#include <functional>
#include <optional>

#include "common/os/fd.hpp"

namespace jobmeter {

class Child {
public:
    // Where this process leads its group, it can move with the witness into one that the child leads.
    enum class Group { stays, passes_to_child };

    // Forks. The child has the signal mask and dispositions that this process was given. Throws Error.
    explicit Child(Group group = Group::stays);
    // `become` runs in the child.
    explicit Child(const std::function<void()>& become);

    bool is_this_process() const { return pid_ == 0; }
    pid_t pid() const { return pid_; }

    // Returns the wait status, and calls `meanwhile` ten times a second. Signals stay blocked afterwards.
    int wait(const std::function<void()>& meanwhile = {});
    // The last signal that asked for the job's end meanwhile, or 0.
    int interruption() const { return interruption_; }
    // The peak memory of the child, or of the largest descendant that was waited for. 0 where that is no more than it
    // had as a copy of this process.
    std::uint64_t largest_process_bytes() const;
    // From now on, a signal ends this process.
    void stop_catching_signals();

private:
    void start_witness();
    void end_witness();
    bool witness_also_got(int number);
    void pass_on(int number);
    std::optional<int> collect_children();
    void stop_like_the_child();
    bool lend_terminal_if_wanted();

    sigset_t caught_{}, mask_before_{};
    pid_t pid_ = -1, witness_ = -1;
    int interruption_ = 0;
    long peak_kilobytes_ = 0;
    int stopped_by_ = 0;  // the signal that has stopped the child, until this process has done the same
    Fd to_witness_, terminal_;
};

// With the same exit status, or by the same signal.
[[noreturn]] void end_like(int wait_status);

}  // namespace jobmeter
