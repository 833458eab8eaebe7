// The drivers of the core frequency and the power cap, on a made-up socket of four CPUs.
#include <fcntl.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "agent/meters/routes.hpp"
#include "agent/privileged/actions.hpp"
#include "tests/unit/support/fake_kernel.hpp"
#include "tests/unit/support/temporary_folder.hpp"

namespace jobmeter {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const Control &cores_control = *find_control("core-frequency"), &cap_control = *find_control("power-cap"),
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

TEST_F(HeldControls, GoingDownTheMinimumIsWrittenFirstAndGoingUpTheMaximum) {
    kernel.add_policy({0, 1, 2, 3}, full_range);
    kernel.policies[0].requested = at_2_ghz;
    const auto job = start(cores_control, {12, 12});
    EXPECT_EQ(limits(0), Khz(1200000, 1200000));
    end(job);
    EXPECT_EQ(limits(0), at_2_ghz);
    EXPECT_THAT(kernel.writes,
                ElementsAre("scaling_min_freq", "scaling_max_freq", "scaling_max_freq", "scaling_min_freq"));
}

TEST_F(HeldControls, ALimitThatHasNotTakenEffectYetIsNeverSavedAsTheOriginal) {
    add_policies();
    kernel.delay = 300 * millisecond;
    end(start(cores_control, {20, 20}));
    end(start(cores_control, {15, 15}));
    EXPECT_EQ(kernel.policies[3].requested, full_range);

    kernel.policies[0] = {{1000000, 1800000}, full_range, kernel.time + 2 * millisecond};
    end(start(cores_control, {15, 15}));
    EXPECT_EQ(limits(0), Khz(1000000, 1800000));
}

TEST_F(HeldControls, AllLimitsAreWrittenBackBeforeTheFirstWait) {
    add_policies();
    const auto job = start(cores_control, {20, 20});
    const Nanoseconds ended_at = kernel.time;
    end(job);
    for (const auto& [cpu, policy] : kernel.policies) {
        EXPECT_EQ(policy.applies_at, ended_at + kernel.delay);
        EXPECT_EQ(limits(cpu), full_range);
    }
}

TEST_F(HeldControls, AnOfflineCpuIsNamedAndIsRestoredOnceItIsBack) {
    add_policies();
    start(cores_control, {20, 20});
    const auto files = kernel.files;
    kernel.files["/sys/devices/system/cpu/online"] = "0,2-3";
    kernel.files.erase(ControlledSocket::policy_file(1, "affected_cpus"));
    run_epilog();
    EXPECT_THAT((std::array{limits(0), limits(1), limits(2)}), ElementsAre(full_range, at_2_ghz, full_range));
    const Refusal why = Actions(kernel, socket, {.restores_all_cpus = true}, folder).writer().obstacle_to("policy1");
    EXPECT_EQ(why.value_or(Obstacle{}).reason, "CPU 1 is offline");
    kernel.files = files;
    run_epilog();
    EXPECT_EQ(limits(1), full_range);
}

TEST_F(HeldOnAmd, ASecondLaunchDoesNotTakeTheFirstsFrequencyForTheSitesLimit) {
    add_policies({1500000, 2500000}, "2500000 2200000 1500000");
    const auto first = start(cores_control, {20, 20});
    kernel.files[ControlledSocket::policy_file(0, "scaling_setspeed")] = "1500000";
    EXPECT_EQ(why_refused(cores_control, {20, 20}), "");
    EXPECT_EQ(limits(0), Khz(1500000, 1500000));
}

TEST_F(HeldControls, ACapThatTheSiteLoweredDuringTheJobStays) {
    kernel.add_power_limit(200);
    const auto job = start(cap_control, {150, 150});
    kernel.microwatts = 100000000;
    end(job);
    EXPECT_EQ(kernel.microwatts, 100000000U);
    EXPECT_THAT(SavedFolder(kernel, folder).changes(), IsEmpty());
}

TEST_F(HeldControls, ALimitThatNeverShowsDelaysTheJobOnlyOnce) {
    add_policies();
    kernel.delay = 1000 * second;
    end(start(cores_control, {20, 20}));
    EXPECT_LT(kernel.seconds(), 1.1);
    EXPECT_EQ(kernel.policies[3].requested, full_range);
}

TEST_F(HeldOnAmd, ARequestGoesDownToAFrequencyOfTheTable) {
    add_policies({1500000, 2500000}, "2500000 2200000 1500000 ");
    for (const auto& [asked, set] : {std::pair<StepRange, Khz>{{20, 20}, {1500000, 1500000}},
                                     {{22, 22}, {2200000, 2200000}},
                                     {{16, 25}, {2200000, 2500000}}}) {
        const auto job = start(cores_control, asked);
        EXPECT_EQ(limits(2), set);
        end(job);
    }
}

TEST_F(HeldControls, TheFrequencyThatStandsForTurboIsRestoredExactly) {
    add_policies({1200000, 2401000}, "2401000 2400000 1200000");
    const auto job = start(cores_control, {24, 24});
    EXPECT_EQ(limits(0), Khz(2400000, 2400000));
    end(job);
    EXPECT_EQ(limits(0), Khz(1200000, 2401000));
}

TEST_F(HeldControls, TheBatchSystemsLimitIsTheCeilingAndTheValueRestored) {
    add_policies();
    kernel.policies[2].requested = {1800000, 1800000};
    EXPECT_THAT(why_refused(cores_control, {20, 20}), HasSubstr("limited to 1.8 GHz before the job"));
    EXPECT_THAT(kernel.writes, IsEmpty());
    EXPECT_EQ(why_refused(cores_control, {12, 12}), "");
    EXPECT_EQ(limits(2), Khz(1800000, 1800000));

    kernel.files[ControlledSocket::policy_file(0, "scaling_setspeed")] = "1400000";
    EXPECT_THAT(why_refused(cores_control, {15, 15}), HasSubstr("limited to 1.4 GHz"));
}

TEST_F(HeldControls, AFrequencyOutsideTheHardwaresRangeIsRefused) {
    add_policies();
    for (const StepRange asked : {StepRange{9, 20}, {38, 38}})
        EXPECT_EQ(why_refused(cores_control, asked), "these cores run only from 1 to 3.7 GHz");
}

TEST_F(HeldControls, ALimitThatItsOwnerLiftedAfterAKillIsNotLoweredAgain) {
    add_policies();
    kernel.add_power_limit(180);
    kernel.policies[0].requested = {1800000, 1800000};
    start(cores_control, {12, 12});
    start(cap_control, {100, 100}, {1});
    kernel.policies[0].requested = full_range;
    kernel.microwatts = 200000000;
    run_epilog();
    EXPECT_EQ(limits(0), full_range);
    EXPECT_EQ(kernel.microwatts, 200000000U);
    EXPECT_THAT(SavedFolder(kernel, folder).changes(), IsEmpty());
}

TEST_F(HeldControls, ACoreWhoseOtherThreadIsAnotherJobsIsLeftAlone) {
    add_policies();
    for (int cpu = 0; cpu < 4; ++cpu)
        kernel.files[fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)] =
            cpu % 2 ? "1,3" : "0,2";
    EXPECT_THAT(why_refused(cores_control, {20, 20}, {0, 1}), HasSubstr("no core of socket 0"));
    EXPECT_THAT(kernel.writes, IsEmpty());
    const auto job = start(cores_control, {20, 20}, {0, 1, 2});
    EXPECT_THAT((std::array{limits(0), limits(1), limits(2), limits(3)}),
                ElementsAre(at_2_ghz, full_range, at_2_ghz, full_range));
}

TEST_F(HeldControls, APolicyThatSpansAnotherJobsCpusIsLeftAlone) {
    kernel.add_policy({0, 1}, full_range);
    kernel.add_policy({2, 3}, full_range);
    EXPECT_THAT(why_refused(cores_control, {20, 20}, {1, 2}), HasSubstr("no core of socket 0"));
    const auto job = start(cores_control, {20, 20}, {1, 2, 3});
    EXPECT_EQ(limits(0), full_range);
    EXPECT_EQ(limits(2), at_2_ghz);
}

TEST_F(HeldControls, AKilledJobsCoresAreRestoredByTheEpilogAndNotByItsNeighbour) {
    add_policies();
    start(cores_control, {20, 20}, {0, 1});
    end(start(cores_control, {15, 15}, {2, 3}));
    EXPECT_EQ(limits(0), at_2_ghz);
    run_epilog();
    EXPECT_EQ(limits(0), full_range);
}

TEST_F(HeldControls, WhateverJobsStartEndAndAreKilledEachRunsAtItsOwnFrequencyAndAllIsRestored) {
    add_policies();
    struct Running {
        std::unique_ptr<Actions> job;
        CpuSet cpus;
        std::uint64_t khz;
    };
    std::vector<Running> running;
    std::minstd_rand random(16);
    int held = 0, turned_away = 0;
    for (int turn = 0; turn < 150; ++turn) {
        if (running.empty() || random() % 2) {
            const CpuSet cpus{static_cast<int>(random() % 4), static_cast<int>(random() % 4)};
            const unsigned steps = 15 + 5 * (random() % 3);
            const bool clashes = std::ranges::any_of(running, [&](const Running& other) {
                return !intersection(cpus, other.cpus).empty() && other.khz != steps * 100000;
            });
            auto job = start(cores_control, {steps, steps}, cpus);
            ASSERT_EQ(!refused.reason.empty(), clashes) << refused.reason;
            ++(clashes ? turned_away : held);
            if (clashes) end(job);
            if (!clashes) running.push_back({std::move(job), cpus, steps * 100000});
        } else {
            const auto victim = running.begin() + random() % running.size();
            if (random() % 2) end(victim->job);
            running.erase(victim);
        }
        for (const Running& other : running) {
            for (const int cpu : other.cpus) ASSERT_EQ(limits(cpu), Khz(other.khz, other.khz));
        }
    }
    running.clear();
    run_epilog();
    for (int cpu = 0; cpu < 4; ++cpu) EXPECT_EQ(limits(cpu), full_range);
    EXPECT_GT(std::min(held, turned_away), 10);
}

TEST_F(HeldControls, TheSameRangeHasItsEndsInAnotherOrderInHwpsRegisterThanInTheUncores) {
    kernel.set_register(0x770, 1);
    kernel.set_register(0x774, 0x8000250a);
    kernel.set_register(0x620, 0x0818);
    const auto cores = start(cores_control, {12, 24}, {2, 3}), uncore = start(uncore_control, {12, 24}, {2, 3});
    EXPECT_EQ(value_of(0x774), 0x8000180cU);
    EXPECT_EQ(value_of(0x774, 1), 0x8000250aU);
    EXPECT_EQ(value_of(0x620), 0x0c18U);
    end(cores);
    EXPECT_EQ(value_of(0x774), 0x8000250aU);
}

TEST_F(HeldControls, WithHwpOnTheOlderRegisterIsNoControl) {
    kernel.set_register(0x770, 1);
    kernel.set_register(0x774, 0x250a);
    kernel.set_register(0x199, 0x1800);
    kernel.allow_list = {{0x770, 0}, {0x199, 0xff00}};
    EXPECT_THAT(why_refused(cores_control, {20, 20}), HasSubstr("lacks register 0x774"));
    kernel.allow_list = std::map<std::uint32_t, std::uint64_t>{{0x199, 0xff00}};
    EXPECT_THAT(why_refused(cores_control, {20, 20}), HasSubstr("lacks register 0x770"));
    EXPECT_THAT(kernel.writes, IsEmpty());

    kernel.allow_list->emplace(0x770, 0);
    kernel.set_register(0x770, 0);
    EXPECT_THAT(why_refused(cores_control, {12, 20}), HasSubstr("no range"));
    const auto job = start(cores_control, {20, 20});
    EXPECT_EQ(value_of(0x199), 0x1400U);
    end(job);
    EXPECT_EQ(value_of(0x199), 0x1800U);
}

TEST_F(HeldControls, ARegisterThatAGovernorOverwritesIsNoControl) {
    add_policies();
    kernel.set_register(0x199, 0x1800);
    kernel.open_errors[ControlledSocket::policy_file(0, "scaling_min_freq")] = EACCES;
    kernel.files["/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"] = "ondemand";
    EXPECT_THAT(why_refused(cores_control, {20, 20}), HasSubstr("governor ondemand would overwrite"));
    EXPECT_THAT(kernel.writes, IsEmpty());
}

TEST_F(HeldControls, BitsThatMsrSafeDropsSilentlyAreFoundAndTheRestIsUndone) {
    kernel.set_register(0x620, 0x0c18);
    kernel.allow_list = std::map<std::uint32_t, std::uint64_t>{{0x620, 0x7f}};
    EXPECT_THAT(why_refused(uncore_control, {18, 18}), HasSubstr("allow list"));
    EXPECT_THAT(refused.remedy, HasSubstr("0x620 0x7f7f"));
    EXPECT_EQ(value_of(0x620), 0x0c18U);
    const auto job = start(uncore_control, {12, 18});
    EXPECT_EQ(refused.reason, "");
    EXPECT_EQ(value_of(0x620), 0x0c12U);
}

TEST_F(HeldControls, MsrSafeIsARouteForReading) {
    kernel.set_register(0x611, 7);
    kernel.allow_list.emplace();
    EXPECT_STREQ(std::get<Source>(open_registers(kernel, socket, 0x611, 32)).meter->route, "msr-safe");
    kernel.open_errors["/dev/cpu/0/msr_safe"] = EACCES;
    EXPECT_THAT(std::get<Obstacle>(open_registers(kernel, socket, 0x611, 32)).remedy, HasSubstr("group"));
}

TEST_F(HeldControls, ACapIsInMicrowattsInPowercapsLastingConstraintAndOutlivesNoKill) {
    kernel.add_power_limit(200);
    start(cap_control, {150, 150});
    EXPECT_EQ(kernel.microwatts, 150000000U);
    start(cap_control, {170, 170});
    EXPECT_EQ(kernel.microwatts, 170000000U);
    run_epilog();
    EXPECT_EQ(kernel.microwatts, 200000000U);
}

TEST_F(HeldOnAmd, ACapIsInMilliwattsInHsmp) {
    EXPECT_THAT(driver_for(cap_control, kernel, socket)->lacking().value_or(Obstacle{}).remedy, HasSubstr("amd_hsmp"));
    kernel.binary_files["/dev/hsmp"];
    EXPECT_THAT(why_refused(cap_control, {69, 69}), HasSubstr("below 70 W"));
    const auto job = start(cap_control, {150, 150});
    EXPECT_EQ(kernel.milliwatts, 150000U);
    EXPECT_EQ(power_limits(kernel, socket),
              (std::map<std::string, double>{{"default_power_limit_w", 280}, {"power_limit_w", 150}}));
    end(job);
    EXPECT_EQ(kernel.milliwatts, 280000U);
}

TEST_F(HeldControls, ACapIsNeitherRaisedNorSetSoLowThatTheNodeStops) {
    kernel.add_power_limit(180);
    EXPECT_THAT(why_refused(cap_control, {181, 181}), HasSubstr("limited to 180 W before the job"));
    EXPECT_THAT(why_refused(cap_control, {49, 49}), HasSubstr("below 50 W"));
    EXPECT_THAT(kernel.writes, IsEmpty());
    EXPECT_EQ(why_refused(cap_control, {50, 50}), "");
}

TEST_F(HeldControls, ALockedCapIsBlamedOnTheFirmwareAndLeavesNothingToRestore) {
    kernel.add_power_limit(200);
    kernel.write_error = EACCES;
    for (const char* enabled : {"0", "1"}) {
        kernel.files[kernel.zone + "enabled"] = enabled;
        EXPECT_THAT(why_refused(cap_control, {150, 150}), HasSubstr("firmware has locked"));
        EXPECT_EQ(refused.cause, Cause::unsupported);
        EXPECT_THAT(SavedFolder(kernel, folder).changes(), IsEmpty());
    }
}

TEST_F(HeldControls, ACapInTheRegisterIsInItsUnitAndChangesNoOtherBit) {
    constexpr std::uint64_t original = 0x000388d000158758;
    kernel.set_register(0x606, 0xa0e03);
    kernel.set_register(0x610, original);
    const auto job = start(cap_control, {150, 150});
    EXPECT_EQ(value_of(0x610), 0x000388d0001584b0U);
    end(job);
    EXPECT_EQ(value_of(0x610), original);
    kernel.set_register(0x610, original | 1ULL << 63);
    EXPECT_THAT(why_refused(cap_control, {150, 150}), HasSubstr("firmware has locked"));
}

}  // namespace
}  // namespace jobmeter
