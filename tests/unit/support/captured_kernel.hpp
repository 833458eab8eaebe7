// The machine of a file of `jobmeter doctor --capture`, behind the kernel seam.
#pragma once

#include <map>
#include <nlohmann/json.hpp>

#include "common/os/kernel.hpp"

namespace jobmeter {

// A descriptor gives its readings in turn, and then its last one for ever. The clock is that of the readings.
class CapturedKernel : public Kernel {
public:
    // `answers` are those of one of the capture's sockets, or of its cores. Both must outlive this.
    CapturedKernel(const nlohmann::json& capture, const nlohmann::json& answers)
        : capture_(capture), answers_(answers) {}

    std::optional<std::string> read_text(const std::string& path, size_t limit) override;
    bool reads_return(const std::vector<std::string>&) override { return true; }
    std::vector<std::string> list(const std::string& directory) override;
    Opened open(const std::string& path, int) override { return open_named(path); }
    Opened open_event(const perf_event_attr& attr, pid_t pid, int cpu, int group) override;
    ssize_t read(int fd, void* buffer, size_t size) override { return read_at(fd, buffer, size, 0); }
    ssize_t read_at(int fd, void* buffer, size_t size, off_t offset) override;
    ssize_t write_at(int, const void*, size_t, off_t) override { return -EROFS; }
    void enable_group(int, bool) override {}
    CpuSet affinity(pid_t) override;
    bool bind_this_thread(const CpuSet&) override { return true; }
    Nanoseconds now() override { return time_ += 5 * microsecond; }
    int control_device(int, unsigned long, void*) override { return ENOTTY; }
    void sleep_for(Nanoseconds time) override { time_ += time; }
    int sve_setting() override { return answers_.value("sve_setting", -1); }

private:
    struct Descriptor {
        const nlohmann::json* readings;
        std::map<off_t, size_t> taken;
        size_t members = 1;
    };

    Opened open_named(const std::string& name);

    static constexpr Nanoseconds start_time = 1000 * second;
    const nlohmann::json &capture_, &answers_;
    Nanoseconds time_ = start_time;
    std::map<std::string, size_t> turns_;
    std::map<int, Descriptor> descriptors_;
};

}  // namespace jobmeter
