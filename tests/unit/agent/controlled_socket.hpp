// A made-up socket of four CPUs with all that the controls write to, and jobs that hold limits on it.
#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cstring>

#include "agent/privileged/actions.hpp"
#include "tests/unit/support/fake_kernel.hpp"
#include "tests/unit/support/temporary_folder.hpp"

namespace jobmeter::controlled {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

inline constexpr const Control &cores_control = *find_control("core-frequency"),
                               &cap_control = *find_control("power-cap"),
                               &uncore_control = *find_control("uncore-frequency");
using Khz = std::pair<std::uint64_t, std::uint64_t>;

class ControlledSocket : public FakeKernel {
public:
    struct Policy {
        Khz requested, shown;
        Nanoseconds applies_at = 0;
    };

    using FakeKernel::FakeKernel;

    static std::string policy_file(int cpu, const std::string& name) {
        return fmt::format("/sys/devices/system/cpu/cpufreq/policy{}/{}", cpu, name);
    }

    void add_policy(const CpuSet& cpus, Khz range, const std::string& table = "") {
        const int first = *cpus.begin();
        policies[first] = {range, range};
        files[policy_file(first, "affected_cpus")] = fmt::format("{}", fmt::join(cpus, " "));
        files[policy_file(first, "cpuinfo_min_freq")] = std::to_string(range.first);
        files[policy_file(first, "cpuinfo_max_freq")] = std::to_string(range.second);
        if (!table.empty()) files[policy_file(first, "scaling_available_frequencies")] = table;
        for (const int cpu : cpus)
            files[fmt::format("/sys/devices/system/cpu/cpu{}/cpufreq/scaling_driver", cpu)] = "any";
        live_files[policy_file(first, "scaling_min_freq")] = [this, first] { return shown(first).first; };
        live_files[policy_file(first, "scaling_max_freq")] = [this, first] { return shown(first).second; };
    }

    // The constraint that is wanted comes second.
    void add_power_limit(std::uint64_t watts) {
        add_zone("intel-rapl:0", "package-0", 1000, [] { return 0; });
        files[zone + "enabled"] = "1";
        files[zone + "constraint_0_name"] = "short_term";
        files[zone + "constraint_1_name"] = "long_term";
        files[zone + "constraint_1_max_power_uw"] = "200000000";
        microwatts = watts * 1000000;
        live_files[zone + "constraint_1_power_limit_uw"] = [this] { return microwatts; };
    }

    void set_register(std::uint32_t address, std::uint64_t value) {
        for (int cpu = 0; cpu < 4; ++cpu) stored[{cpu, address}] = value;
        registers[address] = [] { return 0; };
    }

    Khz shown(int first_cpu) {
        Policy& policy = policies.at(first_cpu);
        if (time >= policy.applies_at) policy.shown = policy.requested;
        return policy.shown;
    }

    Opened open(const std::string& path, int flags) override {
        if (path.starts_with("/dev/cpu/") && path.ends_with("_safe") != allow_list.has_value()) return {Fd(), ENOENT};
        Opened file = FakeKernel::open(path, flags);
        path_of_[file.fd.get()] = path;
        return file;
    }

    ssize_t read_at(int fd, void* buffer, size_t size, off_t address) override {
        const std::string& path = path_of_.at(fd);
        if (!path.starts_with("/dev/cpu/")) return FakeKernel::read_at(fd, buffer, size, address);
        if (allow_list && !allow_list->contains(address)) return -EACCES;
        const auto found = stored.find({cpu_in(path), address});
        if (found == stored.end()) return -EIO;
        std::memcpy(buffer, &found->second, size);
        return static_cast<ssize_t>(size);
    }

    ssize_t write_at(int fd, const void* buffer, size_t size, off_t address) override {
        const std::string& path = path_of_.at(fd);
        if (path.starts_with("/dev/cpu/")) {
            if (size != sizeof(std::uint64_t)) return -EINVAL;
            const std::uint64_t mask = !allow_list                     ? ~0ULL
                                       : allow_list->contains(address) ? allow_list->at(address)
                                                                       : 0;
            if (!mask) return -EACCES;
            std::uint64_t value = 0, &held = stored.at({cpu_in(path), address});
            std::memcpy(&value, buffer, size);
            held = (held & ~mask) | (value & mask);
            writes.push_back(fmt::format("{:#x}", address));
            return static_cast<ssize_t>(size);
        }
        if (write_error) return -write_error;
        const std::uint64_t value = std::stoull(std::string(static_cast<const char*>(buffer), size));
        writes.push_back(path.substr(path.rfind('/') + 1));
        if (path.starts_with(zone)) {
            microwatts = value;
            return static_cast<ssize_t>(size);
        }
        Policy& policy = policies.at(cpu_in(path));
        Khz next = policy.requested;
        (path.ends_with("max_freq") ? next.second : next.first) = value;
        if (next.first > next.second) return -EINVAL;  // as before Linux 5.4
        policy.requested = next;
        policy.applies_at = time + delay;
        return static_cast<ssize_t>(size);
    }

    int control_device(int, unsigned long request, void* argument) override {
        EXPECT_EQ(request, 0xc02cf800);
        auto* words = static_cast<std::uint32_t*>(argument);
        EXPECT_EQ(words[1], words[0] == 5 ? 0x1 : 0x10000);
        if (words[0] == 5) milliwatts = words[2];
        words[2] = words[0] == 7 ? 280000 : milliwatts;
        return 0;
    }

    void sleep_for(Nanoseconds span) override { time += span; }

    const std::string zone = "/sys/class/powercap/intel-rapl:0/";
    std::map<int, Policy> policies;
    Nanoseconds delay = 3 * millisecond;  // until a request of cpufreq shows
    std::uint64_t microwatts = 0;
    std::uint32_t milliwatts = 280000;
    std::map<std::pair<int, std::uint32_t>, std::uint64_t> stored;     // by CPU and address
    std::optional<std::map<std::uint32_t, std::uint64_t>> allow_list;  // if set, msr-safe is the only device
    std::vector<std::string> writes;
    int write_error = 0;

private:
    static int cpu_in(const std::string& path) { return path[path.find_first_of("0123456789")] - '0'; }

    std::map<int, std::string> path_of_;
};

class HeldControls : public InTemporaryFolder {
protected:
    explicit HeldControls(const char* vendor = "GenuineIntel", int family = 6, int model = 0x55)
        : kernel(vendor, family, model) {
        kernel.files["/sys/devices/system/cpu/online"] = "0-3";
    }

    void SetUp() override {
        if (geteuid() != 0) GTEST_SKIP() << "settings are saved only in a folder of root's";
    }

    void add_policies(Khz range = full_range, const std::string& table = "") {
        for (int cpu = 0; cpu < 4; ++cpu) kernel.add_policy({cpu}, range, table);
    }

    // As the keeper starts. Dropping the job without end() is a SIGKILL.
    std::unique_ptr<Actions> start(const Control& control, StepRange range, const CpuSet& cpuset = {0, 1, 2, 3}) {
        kernel.allowed = kernel.bound = cpuset;
        auto job = std::make_unique<Actions>(kernel, socket, Intent{.held = {{&control, range}}}, folder);
        job->writer().restore();
        const size_t earlier_writes = kernel.writes.size();
        Refusal refusal = job->act(action_to_vet(control));
        EXPECT_EQ(kernel.writes.size(), earlier_writes);
        if (!refusal) refusal = job->act(action_to_hold(control));
        refused = refusal.value_or(Obstacle{});
        return job;
    }

    static void end(const std::unique_ptr<Actions>& job) { EXPECT_FALSE(job->writer().restore()); }
    void run_epilog() { EXPECT_FALSE(Actions(kernel, socket, {.restores_all_cpus = true}, folder).writer().restore()); }

    std::string why_refused(const Control& control, StepRange range, const CpuSet& cpuset = {0, 1, 2, 3}) {
        end(start(control, range, cpuset));
        return refused.reason;
    }

    Khz limits(int cpu) { return kernel.shown(cpu); }
    std::uint64_t value_of(std::uint32_t address, int cpu = 3) { return kernel.stored.at({cpu, address}); }

    static constexpr Khz full_range{1000000, 3700000}, at_2_ghz{2000000, 2000000};
    ControlledSocket kernel;
    Socket socket = own_socket(kernel);
    Obstacle refused;
};

class HeldOnAmd : public HeldControls {
protected:
    HeldOnAmd() : HeldControls("AuthenticAMD", 0x19, 0x11) {}
};

}  // namespace jobmeter::controlled
