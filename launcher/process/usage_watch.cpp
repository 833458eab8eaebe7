#include "launcher/process/usage_watch.hpp"

#include <algorithm>

#include "common/os/text.hpp"
#include "launcher/process/processes.hpp"

namespace jobmeter {
namespace {

constexpr size_t most_ended_threads = 4096;

// The file has the time on a CPU, the time in its queue, and the number of turns. A kernel that does not keep them
// lacks the file, or writes zeros.
std::optional<Nanoseconds> wait_of(Kernel& kernel, pid_t pid, const std::string& thread) {
    const std::string text = kernel.read_text(proc_file(pid, "task/" + thread + "/schedstat")).value_or("");
    const std::vector<std::string_view> fields = split(text, ' ');
    return fields.size() < 3 || fields[2] == "0" ? std::nullopt : parse_integer<Nanoseconds>(fields[1]);
}

}  // namespace

void UsageWatch::look(Kernel& kernel, pid_t pid, bool has_ended) {
    std::vector<pid_t> family = descendants_of(kernel, pid);
    family.insert(family.begin(),
                  pid);  // parents first, so that a child which is collected meanwhile never counts twice
    std::map<pid_t, Nanoseconds> waits;
    Nanoseconds in_kernel = 0;
    for (const pid_t member : family) {
        in_kernel += status_of(kernel, member).value_or(ProcessStatus{}).kernel_time;
        for (const std::string& thread : kernel.list(proc_file(member, "task"))) {
            if (const auto wait = wait_of(kernel, member, thread))
                waits[parse_integer<pid_t>(thread).value_or(0)] = *wait;
        }
    }
    if (waits.empty()) return;
    usage_.cpu_wait = std::max<Nanoseconds>(usage_.cpu_wait, 0);
    for (const auto& [thread, wait] : waits) {
        // A thread may be missed by one look, so they are forgotten only in bulk. A lower figure is a new thread's with
        // an old id.
        const Nanoseconds before = std::exchange(waits_[thread], wait);
        usage_.cpu_wait += wait >= before ? wait - before : wait;
    }
    if (waits_.size() > waits.size() + most_ended_threads) waits_ = waits;
    if (!is_restarted_) usage_.kernel_time = std::max(usage_.kernel_time, in_kernel);
    // Of a process that has ended, only the main thread is left to look at.
    if (std::exchange(threads_, waits.size()) <= 1 || !has_ended) usage_.at = clock_ns();
}

// The time in the kernel stays 0 from here on, since that of earlier children may join it at any time.
void UsageWatch::restart() {
    is_restarted_ = true;
    usage_ = {.cpu_wait = std::min<Nanoseconds>(usage_.cpu_wait, 0), .at = usage_.at};
}

}  // namespace jobmeter
