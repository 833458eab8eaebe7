// A made-up machine behind the kernel seam, with a simulated clock.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "common/os/kernel.hpp"

namespace jobmeter {

class FakeKernel : public Kernel {
public:
    struct Event {
        std::string pmu;  // "generic" for PERF_TYPE_HARDWARE
        perf_event_attr attr;
        int cpu;
    };
    using Counter = std::function<std::uint64_t()>;

    // One socket of `cpus` CPUs, with no counters yet.
    FakeKernel(const std::string& vendor, int family, int model, int cpus = 4);
    // The same with Arm cores, whose timer runs at 1 GHz.
    explicit FakeKernel(std::uint32_t midr, int cpus = 4);
    FakeKernel(const FakeKernel&) = delete;
    FakeKernel& operator=(const FakeKernel&) = delete;

    void add_pmu(const std::string& name, const std::map<std::string, std::string>& pmu_files = {});
    void add_power_pmu();
    // `zone` is such as "intel-rapl:0:1".
    void add_zone(const std::string& zone, const std::string& name, std::uint64_t highest, Counter microjoules);
    double seconds() const { return in_seconds(time - start_time); }
    std::set<std::uint64_t> configs_of(const std::string& pmu) const;

    static constexpr Nanoseconds start_time = 1000 * second;
    Nanoseconds time = start_time;
    Nanoseconds time_per_look = 0;  // for code that spins
    int sve = -1;
    CpuSet bound{0}, allowed;
    std::map<std::string, std::string> files;
    std::map<std::string, Counter> live_files;
    std::map<std::uint32_t, Counter> registers;  // the MSR device exists if there are any
    std::set<std::uint32_t> registers_read;
    std::map<std::string, std::string> binary_files;  // such as a PCI configuration space
    std::map<std::string, int> open_errors;           // by path
    std::vector<Event> opened;

    std::function<int(const Event&)> refusal = [](const Event&) { return 0; };
    std::function<std::uint64_t(const Event&)> count = [this](const Event&) { return time - start_time; };
    // The part of the time in which a group is on the hardware.
    std::function<double(const std::vector<Event>&)> share_running = [](const auto&) { return 1.0; };

    std::optional<std::string> read_text(const std::string& path, size_t limit) override;
    bool reads_return(const std::vector<std::string>&) override { return true; }
    std::vector<std::string> list(const std::string& directory) override;
    Opened open(const std::string& path, int flags) override;
    Opened open_event(const perf_event_attr& attr, pid_t pid, int cpu, int group) override;
    ssize_t read(int fd, void* buffer, size_t size) override;
    ssize_t read_at(int fd, void* buffer, size_t size, off_t offset) override;
    ssize_t write_at(int fd, const void* buffer, size_t size, off_t offset) override;
    void enable_group(int, bool) override {}
    CpuSet affinity(pid_t) override { return bound; }
    bool bind_this_thread(const CpuSet& cpus) override;
    Nanoseconds now() override { return time += time_per_look; }
    int sve_setting() override { return sve; }

private:
    std::map<std::uint32_t, std::string> pmu_names_;
    std::map<int, std::string> paths_;
    std::map<int, std::vector<Event>> groups_;
};

}  // namespace jobmeter
