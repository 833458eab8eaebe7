#include "launcher/process/processes.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

namespace jobmeter {
namespace {

constexpr size_t most_ancestors = 256;

// Linux 6.15's PIDFD_GET_INFO, which older headers lack.
struct PidfdInfo {
    std::uint64_t mask, cgroup;
    std::uint32_t ids[11];
    std::int32_t wait_status;
};
constexpr std::uint64_t pidfd_info_exit = 1 << 3;
constexpr unsigned long pidfd_get_info = _IOWR(0xff, 11, PidfdInfo);

}  // namespace

std::optional<std::int64_t> number_after(std::string_view text, std::string_view label) {
    const size_t found = text.find(label);
    if (found == std::string_view::npos) return std::nullopt;
    const std::string_view rest = trim(text.substr(found + label.size(), 32));
    return parse_integer<std::int64_t>(rest.substr(0, rest.find_first_of(" \n")));
}

std::string name_of(Kernel& kernel, pid_t pid) { return status_of(kernel, pid).value_or(ProcessStatus{}).name; }

Environment environment_of(Kernel& kernel, pid_t pid) {
    return parse_environment(kernel.read_text(proc_file(pid, "environ")).value_or(""));
}

Command command_of(Kernel& kernel, pid_t pid) {
    const std::string line = kernel.read_text(proc_file(pid, "cmdline")).value_or("");
    const std::vector<std::string_view> words = split(line, '\0');
    return {words.begin(), words.end()};
}

std::string unique_name_of(Kernel& kernel, pid_t pid) {
    const auto status = status_of(kernel, pid);
    return status && !status->has_ended() ? fmt::format("{}.{}", pid, status->started) : "";
}

std::vector<pid_t> ancestors_of(Kernel& kernel, pid_t pid) {
    std::vector<pid_t> ancestors;
    while (ancestors.size() < most_ancestors && (pid = status_of(kernel, pid).value_or(ProcessStatus{}).parent) > 0)
        ancestors.push_back(pid);
    return ancestors;
}

bool is_family_stopped(Kernel& kernel, pid_t pid) {
    const auto state_of = [&](pid_t member) { return status_of(kernel, member).value_or(ProcessStatus{}).state; };
    return state_of(pid) == 'T' && std::ranges::all_of(descendants_of(kernel, pid), [&](pid_t descendant) {
               return std::string_view("TZ?").find(state_of(descendant)) != std::string_view::npos;
           });
}

CpuSet cpus_of(Kernel& kernel, pid_t pid) {
    CpuSet cpus;
    for (const pid_t thread : threads_of(kernel, pid)) cpus.merge(kernel.affinity(thread));
    return cpus;
}

int exit_status_from(int wait_status) {
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

ProcessWatch::ProcessWatch(Kernel& kernel, pid_t pid, Fd pidfd)
    : kernel_(&kernel),
      pid_(pid),
      pidfd_(pid > 0 ? kernel.open_process(pid) : std::move(pidfd)),
      started_(status_of(kernel, pid).value_or(ProcessStatus{}).started) {}

std::optional<ProcessStatus> ProcessWatch::status() const {
    auto status = status_of(*kernel_, pid_);
    return status && status->started == started_ ? status : std::nullopt;  // or the pid is another's by now
}

bool ProcessWatch::has_ended(bool thorough) const {
    if (pollfd watched{pidfd_.get(), POLLIN, 0}; pidfd_) return poll(&watched, 1, 0) > 0;
    if (pid_ <= 0) return false;
    const auto now = thorough ? status_of(*kernel_, pid_) : std::nullopt;
    // Last, so that a process which was collected just before the look at its status counts as ended.
    return now ? now->has_ended() || now->started != started_ : kill(pid_, 0) != 0 && errno == ESRCH;
}

ProcessWatch::End ProcessWatch::end() const {
    const auto end_of = [](int wait_status) {
        return End{exit_status_from(wait_status), WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0};
    };
    if (const auto zombie = status(); zombie && zombie->has_ended()) return end_of(zombie->wait_status);
    PidfdInfo info{.mask = pidfd_info_exit};
    const bool known = ioctl(pidfd_.get(), pidfd_get_info, &info) == 0 && info.mask & pidfd_info_exit;
    return known ? end_of(info.wait_status) : End{};
}

}  // namespace jobmeter
