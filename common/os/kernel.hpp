// The one seam between the measuring code and Linux. Tests put a made-up machine behind it.
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/os/clock.hpp"
#include "common/os/cpu_set.hpp"
#include "common/os/fd.hpp"
#include "common/os/text.hpp"

namespace jobmeter {

struct Opened {
    Fd fd;
    int error = 0;  // errno, where there is no descriptor
};

class Kernel {
public:
    virtual ~Kernel() = default;

    // Without the white space around it. At most `limit` bytes are read.
    virtual std::optional<std::string> read_text(const std::string& path, size_t limit = 1 << 20);
    // Whether reads of these files come back within two seconds. A child tries them, since nothing can interrupt a read
    // that waits for a driver's lock.
    virtual bool reads_return(const std::vector<std::string>& paths);
    // Sorted, and empty where the directory cannot be read.
    virtual std::vector<std::string> list(const std::string& directory);
    virtual Opened open(const std::string& path, int flags);
    virtual Opened open_event(const perf_event_attr& attr, pid_t pid, int cpu, int group);
    // A pidfd. Not open before Linux 5.3.
    virtual Fd open_process(pid_t pid);

    // These return the bytes moved, or -errno.
    virtual ssize_t read(int fd, void* buffer, size_t size);
    virtual ssize_t read_at(int fd, void* buffer, size_t size, off_t offset);
    virtual ssize_t write_at(int fd, const void* buffer, size_t size, off_t offset);
    virtual void enable_group(int fd, bool enabled);
    // An ioctl. Returns errno.
    virtual int control_device(int fd, unsigned long request, void* argument);

    // Thread 0 is the caller. Empty where the thread is gone.
    virtual CpuSet affinity(pid_t thread);
    virtual bool bind_this_thread(const CpuSet& cpus);
    virtual Nanoseconds now();
    virtual void sleep_for(Nanoseconds time);
    // The answer to PR_SVE_GET_VL: the calling thread's vector length in bytes, and flags. Negative without SVE.
    virtual int sve_setting();

    template <class Integer = long long>
    std::optional<Integer> read_integer(const std::string& path) {
        return parse_integer<Integer>(read_text(path).value_or(""));
    }
    // From the start of an open sysfs file.
    std::optional<std::uint64_t> read_integer_from(int fd) {
        char text[32];
        const ssize_t size = read_at(fd, text, sizeof text, 0);
        return parse_integer<std::uint64_t>(trim({text, static_cast<size_t>(size < 0 ? 0 : size)}));
    }
    CpuSet read_cpus(const std::string& path) {
        return parse_cpu_list(read_text(path).value_or("")).value_or(CpuSet{});
    }
};

// For a process that is to outlive, or stand apart from, the one that it was forked from.
void close_descriptors_except(int kept);

// "Permission denied", in any locale.
std::string error_text(int error);

}  // namespace jobmeter
