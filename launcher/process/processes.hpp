// Other processes, as /proc shows them.
#pragma once

#include "common/os/process_status.hpp"
#include "launcher/process/host.hpp"

namespace jobmeter {

// The number after `label`, in a file such as /proc/PID/status or io.
std::optional<std::int64_t> number_after(std::string_view text, std::string_view label);

// Empty for one that is gone.
std::string name_of(Kernel& kernel, pid_t pid);
Environment environment_of(Kernel& kernel, pid_t pid);
Command command_of(Kernel& kernel, pid_t pid);
// The same for no other process of this boot. Empty for one that is gone.
std::string unique_name_of(Kernel& kernel, pid_t pid);
// The parent first.
std::vector<pid_t> ancestors_of(Kernel& kernel, pid_t pid);
// By a signal, with all its living descendants.
bool is_family_stopped(Kernel& kernel, pid_t pid);
// Of all its threads together: an OpenMP runtime binds the main thread to a single core.
CpuSet cpus_of(Kernel& kernel, pid_t pid);

// As a shell gives it: 128 + N for signal N.
int exit_status_from(int wait_status);

// Notices the end of a process that is not a child.
class ProcessWatch {
public:
    // A process in a PID namespace that is out of sight has the pid 0, and is watched only by its `pidfd`.
    ProcessWatch(Kernel& kernel, pid_t pid, Fd pidfd = {});

    pid_t pid() const { return pid_; }
    // Becomes readable at the end. It is -1 before Linux 5.3, and then has_ended() must be asked at intervals.
    int fd() const { return pidfd_.get(); }
    // Without `thorough`, an end counts only once the parent has collected it, which is far cheaper to see.
    bool has_ended(bool thorough) const;

    // While it lives, and after its end until the parent collects it.
    std::optional<ProcessStatus> status() const;
    struct End {
        int exit_status = -1, signal = 0;
    };
    // Not known if the parent was quicker, on a kernel before 6.15.
    End end() const;

private:
    Kernel* kernel_;
    pid_t pid_;
    Fd pidfd_;
    std::uint64_t started_;
};

}  // namespace jobmeter
