// How long a family of processes has waited for a CPU, and has run in the kernel.
#pragma once

#include <map>

#include "common/os/kernel.hpp"
#include "common/protocol/messages.hpp"

namespace jobmeter {

// The kernel forgets a thread's waiting when the thread ends, so this must look again and again.
class UsageWatch {
public:
    void look(Kernel& kernel, pid_t pid, bool has_ended = false);
    // Leaves out all that was before the last look.
    void restart();

    const message::Usage& usage() const { return usage_; }

private:
    std::map<pid_t, Nanoseconds> waits_;  // by thread, as last seen
    message::Usage usage_;
    size_t threads_ = 0;
    bool is_restarted_ = false;
};

}  // namespace jobmeter
