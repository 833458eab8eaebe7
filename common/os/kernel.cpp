#include "common/os/kernel.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <system_error>
#include <tuple>

namespace jobmeter {
namespace {

using AffinityMask = std::array<cpu_set_t, max_cpus / CPU_SETSIZE>;

ssize_t bytes_or_error(ssize_t result) { return result < 0 ? -errno : result; }

Opened descriptor_or_error(long result) { return {Fd(static_cast<int>(result)), result < 0 ? errno : 0}; }

}  // namespace

std::optional<std::string> Kernel::read_text(const std::string& path, size_t limit) {
    const Fd file = open(path, O_RDONLY).fd;
    if (!file) return std::nullopt;
    std::string text;
    for (std::array<char, 4096> block; text.size() < limit;) {
        const ssize_t size = read(file.get(), block.data(), block.size());
        if (size < 0) return std::nullopt;
        if (size == 0) break;
        text.append(block.data(), size);
    }
    return std::string(trim(text));
}

std::vector<std::string> Kernel::list(const std::string& directory) {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(directory, error), end; entry != end; entry.increment(error)) {
        names.push_back(entry->path().filename());
    }
    std::sort(names.begin(), names.end());
    return names;
}

Opened Kernel::open(const std::string& path, int flags) {
    return descriptor_or_error(::open(path.c_str(), flags | O_CLOEXEC));
}

Opened Kernel::open_event(const perf_event_attr& attr, pid_t pid, int cpu, int group) {
    perf_event_attr sized = attr;
    sized.size = sizeof sized;
    return descriptor_or_error(
        TEMP_FAILURE_RETRY(syscall(SYS_perf_event_open, &sized, pid, cpu, group, PERF_FLAG_FD_CLOEXEC)));
}

Fd Kernel::open_process(pid_t pid) {
    constexpr long pidfd_open = 434;  // on every architecture; older headers lack it
    return Fd(static_cast<int>(syscall(pidfd_open, pid, 0)));
}

ssize_t Kernel::read(int fd, void* buffer, size_t size) {
    return bytes_or_error(TEMP_FAILURE_RETRY(::read(fd, buffer, size)));
}

ssize_t Kernel::read_at(int fd, void* buffer, size_t size, off_t offset) {
    return bytes_or_error(TEMP_FAILURE_RETRY(pread(fd, buffer, size, offset)));
}

ssize_t Kernel::write_at(int fd, const void* buffer, size_t size, off_t offset) {
    return bytes_or_error(TEMP_FAILURE_RETRY(pwrite(fd, buffer, size, offset)));
}

void Kernel::enable_group(int fd, bool enabled) {
    ioctl(fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

int Kernel::control_device(int fd, unsigned long request, void* argument) {
    return TEMP_FAILURE_RETRY(ioctl(fd, request, argument)) < 0 ? errno : 0;
}

CpuSet Kernel::affinity(pid_t thread) {
    AffinityMask mask{};
    CpuSet cpus;
    if (sched_getaffinity(thread, sizeof mask, mask.data()) != 0) return cpus;
    const size_t count = CPU_COUNT_S(sizeof mask, mask.data());
    for (int cpu = 0; cpus.size() < count; ++cpu) {
        if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.insert(cpus.end(), cpu);
    }
    return cpus;
}

bool Kernel::bind_this_thread(const CpuSet& cpus) {
    AffinityMask mask{};
    for (const int cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
    return sched_setaffinity(0, sizeof mask, mask.data()) == 0;
}

Nanoseconds Kernel::now() { return clock_ns(); }

void Kernel::sleep_for(Nanoseconds time) {
    const timespec span{time / second, time % second};
    nanosleep(&span, nullptr);
}

bool Kernel::reads_return(const std::vector<std::string>& paths) {
    constexpr int most_looks = 20, look_ms = 100;  // counted and not timed, as the job may be suspended meanwhile
    std::vector<int> inherited;
    for (const std::string& name : Kernel::list("/proc/self/fd"))
        inherited.push_back(parse_integer<int>(name).value_or(-1));
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return true;
    const Fd reading_end(ends[0]);
    const pid_t child = fork();
    if (child == 0) {
        // It may never end, and so must hold nothing for whose closing others wait.
        for (const int fd : inherited) {
            if (fd != ends[1]) close(fd);
        }
        for (const std::string& path : paths) {
            const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
            char byte = 0;
            std::ignore = ::read(file.get(), &byte, 1);
        }
        _exit(0);
    }
    close(ends[1]);
    if (child < 0) return true;
    pollfd ended{reading_end.get(), POLLIN, 0};
    for (int looks = 0; poll(&ended, 1, look_ms) <= 0;) {
        if (++looks < most_looks) continue;
        kill(child, SIGKILL);
        return false;
    }
    waitpid(child, nullptr, 0);
    return true;
}

int Kernel::sve_setting() { return prctl(PR_SVE_GET_VL, 0, 0, 0, 0); }

void close_descriptors_except(int kept) {
    for (const std::string& name : Kernel().list("/proc/self/fd")) {
        const int fd = parse_integer<int>(name).value_or(kept);
        if (fd != kept) close(fd);
    }
}

std::string error_text(int error) { return std::generic_category().message(error); }

}  // namespace jobmeter
