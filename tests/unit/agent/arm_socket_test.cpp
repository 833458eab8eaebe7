// An Arm socket's traffic, clock and power, from sysfs to the record.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "agent/meters/power_integral.hpp"
#include "tests/unit/support/fake_arm.hpp"
#include "tests/unit/support/simulated_agent.hpp"

namespace jobmeter {
namespace {

// Of the four CPUs. Their ids are as ACPI makes them.
void make_two_sockets(FakeKernel& kernel, int own) {
    for (int cpu = 0; cpu < 4; ++cpu) {
        const std::string topology = fmt::format("/sys/devices/system/cpu/cpu{}/topology/", cpu);
        kernel.files[topology + "physical_package_id"] = cpu < 2 ? "36" : "8442";
        kernel.files[topology + "core_siblings_list"] = cpu < 2 ? "0-1" : "2-3";
    }
    kernel.bound = {2 * own};
}

void add_cmn(FakeKernel& kernel, int number, const std::string& alias = "hnf_mc_reqs", int cpu = 0) {
    kernel.add_pmu(fmt::format("arm_cmn_{}", number), {{"format/type", "config:0-15"},
                                                       {"format/eventid", "config:16-26"},
                                                       {"events/" + alias, "listed"},
                                                       {"cpumask", std::to_string(cpu)}});
}

void add_dmc620(FakeKernel& kernel, const std::string& address) {
    kernel.add_pmu("arm_dmc620_" + address, {{"format/mask", "config:0-44"},
                                             {"format/match", "config1:0-44"},
                                             {"format/event", "config2:3-8"},
                                             {"format/clkdiv2", "config2:9"}});
}

void add_xgene(FakeKernel& kernel, int hwmon, int socket, std::uint64_t cpu_watts) {
    const std::string folder = fmt::format("/sys/class/hwmon/hwmon{}/", hwmon);
    kernel.files[folder + "name"] = "apm_xgene";
    kernel.files[folder + "device/firmware_node/uid"] = fmt::format("HWM{}", socket);
    kernel.live_files[folder + "power1_input"] = [cpu_watts] { return cpu_watts * 1'000'000; };
    kernel.live_files[folder + "power2_input"] = [] { return 20'000'000; };
}

void count_1000_a_second(FakeKernel& kernel) {
    kernel.count = [&kernel](const auto&) { return (kernel.time - FakeKernel::start_time) / millisecond; };
}

std::set<std::string> pmus_opened(const FakeKernel& kernel) {
    std::set<std::string> names;
    for (const FakeKernel::Event& event : kernel.opened) names.insert(event.pmu);
    return names;
}

TEST(ArmChip, IsNamedByItsDevicesAndNotByItsCore) {
    const auto model_of = [](FakeKernel& kernel) { return SimulatedAgent(kernel).record()["machine"]["model"].dump(); };
    FakeKernel v2(graviton4_midr), n1(altra_midr), metered(grace_midr);
    EXPECT_EQ(model_of(v2), "null");
    add_scf(v2);
    EXPECT_EQ(model_of(v2), R"("Grace")");
    add_acpi_meter(metered, 0, "Grace Power Socket 0", [] { return 100; });
    EXPECT_EQ(model_of(metered), R"("Grace")");
    add_xgene(n1, 0, 0, 80);
    EXPECT_EQ(model_of(n1), R"("Altra")");
    n1.files["/sys/class/dmi/id/sys_vendor"] = "Amazon EC2";
    EXPECT_EQ(model_of(n1), R"("Graviton2")");
}

TEST(ArmFabric, GraceCountsReadsIn32BytesAndWritesInBytesOnItsOwnSocket) {
    FakeKernel kernel(grace_midr);
    make_two_sockets(kernel, 1);
    add_scf(kernel, 0, 0);
    add_scf(kernel, 1, 2);
    count_1000_a_second(kernel);
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    EXPECT_EQ(agent.total("memory_read"), 32'000);
    EXPECT_EQ(agent.total("memory_write"), 1000);
    EXPECT_EQ(agent.total("uncore_clock"), 1000);
    EXPECT_THAT(pmus_opened(kernel), testing::ElementsAre("nvidia_scf_pmu_1"));
    EXPECT_THAT(kernel.configs_of("nvidia_scf_pmu_1"), testing::ElementsAre(0x1a5, 0x1db, 0x100000000));
    EXPECT_THAT(kernel.opened, testing::Each(testing::Field(&FakeKernel::Event::cpu, 2)));
}

TEST(ArmFabric, AMeshCountsBothWaysTogetherAtTheNodesThatItHas) {
    for (const auto& [alias, config] : {std::pair{"hnf_mc_reqs", 0xd0005}, {"hns_mc_reqs_local_all", 0xd0200}}) {
        FakeKernel kernel(graviton4_midr);
        add_cmn(kernel, 0, alias);
        count_1000_a_second(kernel);
        SimulatedAgent agent(kernel);
        agent.run_for(1);
        EXPECT_EQ(agent.total("memory"), 64'000);
        EXPECT_EQ(agent.record()["counters"]["memory"]["unconfirmed"], false);
        for (const char* way : {"memory_read", "memory_write"})
            EXPECT_THAT(agent.why_missing(way), testing::HasSubstr("reads and writes together"));
        EXPECT_THAT(kernel.configs_of("arm_cmn_0"), testing::ElementsAre(0x3, config));
    }
}

TEST(ArmFabric, TheMeshesOfOneSocketAddTheirTrafficAndShareAClock) {
    FakeKernel kernel(graviton3_midr);
    for (const int mesh : {0, 1}) add_cmn(kernel, mesh);
    count_1000_a_second(kernel);
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    EXPECT_EQ(agent.total("memory"), 128'000);
    EXPECT_EQ(agent.total("uncore_clock"), 1000);
}

TEST(ArmFabric, AMeshGoesToTheSocketOfItsCpuOrElseByItsNumberAsAnEstimate) {
    for (const bool firmware_tells : {true, false}) {
        FakeKernel kernel(graviton4_midr);
        make_two_sockets(kernel, 1);
        add_cmn(kernel, 0, "hnf_mc_reqs", firmware_tells ? 2 : 0);
        add_cmn(kernel, 1);
        EXPECT_EQ(SimulatedAgent(kernel).record()["counters"]["memory"]["unconfirmed"], !firmware_tells);
        EXPECT_THAT(pmus_opened(kernel), testing::ElementsAre(firmware_tells ? "arm_cmn_0" : "arm_cmn_1"));
    }
}

TEST(ArmFabric, OneMeshIsNeitherOfTwoSockets) {
    FakeKernel kernel(graviton4_midr);
    make_two_sockets(kernel, 0);
    add_cmn(kernel, 0);
    EXPECT_THAT(SimulatedAgent(kernel).why_missing("memory_read"), testing::HasSubstr("to which socket"));
}

class KernelWithoutGroups : public FakeKernel {
public:
    using FakeKernel::FakeKernel;
    Opened open_event(const perf_event_attr& attr, pid_t pid, int cpu, int group) override {
        return group < 0 ? FakeKernel::open_event(attr, pid, cpu, group) : Opened{Fd(), EINVAL};
    }
};

TEST(ArmFabric, AltrasControllersCountWithoutGroupsAndBelongToASocketByTheirAddress) {
    KernelWithoutGroups kernel(altra_midr);
    make_two_sockets(kernel, 1);
    for (const char* address : {"10008c000", "10008c400", "50008c000", "50008dc00"}) add_dmc620(kernel, address);
    for (const int mesh : {0, 1}) add_cmn(kernel, mesh);
    kernel.count = [&](const FakeKernel::Event& event) {
        return (kernel.time - FakeKernel::start_time) / millisecond * (event.attr.config1 ? 1 : 3);
    };
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    EXPECT_EQ(agent.total("memory_read"), 2 * 3000 * 64);
    EXPECT_EQ(agent.total("memory_write"), 2 * 1000 * 64);
    EXPECT_THAT(pmus_opened(kernel), testing::ElementsAre("arm_cmn_1", "arm_dmc620_50008c000", "arm_dmc620_50008dc00"));
    EXPECT_EQ(kernel.opened.front().attr.config2, 0x12 << 3 | 1 << 9);
}

TEST(ArmFabric, TheTrafficOfASocketThatAContainerHidesIsNotAdded) {
    FakeKernel kernel(grace_midr);
    add_scf(kernel, 0, 0);
    add_scf(kernel, 1, 72);
    EXPECT_THAT(SimulatedAgent(kernel).why_missing("memory_read"), testing::HasSubstr("CPU 72, which sysfs does not"));
}

TEST(ArmFabric, AUsersEventIsCountedInTheBoxesOfItsSocketWhateverTheirCpu) {
    for (const int own : {0, 1}) {
        FakeKernel kernel(altra_midr);
        make_two_sockets(kernel, own);
        for (const char* address : {"10008c000", "50008c000", "50008dc00"}) add_dmc620(kernel, address);
        for (const int mesh : {0, 1}) add_cmn(kernel, mesh);
        kernel.add_pmu("nvidia_pcie_pmu_1", {{"format/event", "config:0-32"}, {"cpumask", "2"}});
        count_1000_a_second(kernel);
        SimulatedAgent agent(kernel, {},
                             {.events = {{"all", "arm_dmc620", "event=1"},
                                         {"one", "arm_dmc620_50008c000", "event=1"},
                                         {"mesh", "arm_cmn", "type=5"},
                                         {"pcie", "nvidia_pcie_pmu_1", "event=1"}}});
        agent.run_for(1);
        EXPECT_EQ(agent.total("event:all"), own ? 2000 : 1000);
        EXPECT_EQ(agent.total("event:mesh"), 1000);
        EXPECT_EQ(agent.record()["counters"]["event:all"]["unconfirmed"], false);
        EXPECT_EQ(agent.record()["counters"]["event:mesh"]["unconfirmed"], true);
        for (const char* event : {"event:one", "event:pcie"}) {
            if (own) {
                EXPECT_EQ(agent.total(event), 1000);
            } else {
                EXPECT_THAT(agent.why_missing(event), testing::HasSubstr("without its number"));
            }
        }
    }
}

TEST(ArmSocket, NeverSpeaksOfX86AndKnowsEachCause) {
    for (const std::uint32_t midr : {grace_midr, graviton3_midr, altra_midr, 0x461f0010U, 0xc00fac30U}) {
        for (const int error : {-1, 0, EACCES, EINVAL}) {
            FakeKernel kernel(midr);
            if (error >= 0) {
                add_cmn(kernel, 0);
                for (const int rail : {0, 1})
                    add_acpi_meter(kernel, rail, rail ? "CPU Power Socket 0" : "SysIO Power Socket 0",
                                   [] { return 0; });
            }
            kernel.refusal = [error](const auto&) { return error; };
            kernel.count = [](const auto&) { return 0; };
            SimulatedAgent agent(kernel, {}, {.mesh = true});
            EXPECT_GE(agent.counters().not_counting().size(), 5);
            for (const Missing& missing : agent.counters().not_counting()) {
                EXPECT_THAT(missing.reason + missing.remedy,
                            testing::Not(testing::ContainsRegex("RAPL|rapl|MSR|msr|intel|powercap|freez")));
                EXPECT_NE(missing.cause, Cause::unknown);
                EXPECT_NE(missing.remedy, "");
            }
            EXPECT_THAT(agent.requests, testing::IsEmpty());
        }
    }
}

TEST(ArmSocket, AnA64fxHasNoTrafficAndNoEnergyAndSaysWhy) {
    FakeKernel kernel(0x461f0010);
    SimulatedAgent agent(kernel);
    for (const char* counter : {"memory_read", "memory_write", "uncore_clock", "package_energy", "dram_energy"})
        EXPECT_THAT(agent.why_missing(counter), testing::HasSubstr("A64FX has no counters outside its cores"));
}

class KernelWithHungMeters : public FakeKernel {
public:
    using FakeKernel::FakeKernel;
    bool reads_return(const std::vector<std::string>&) override { return false; }
    std::optional<std::string> read_text(const std::string& path, size_t limit) override {
        EXPECT_THAT(path, testing::Not(testing::HasSubstr("power1_")));
        return FakeKernel::read_text(path, limit);
    }
};

TEST(ArmPower, NoLabelIsReadWhileAnEarlierReadHoldsTheDriver) {
    for (const bool has_fabric : {true, false}) {
        KernelWithHungMeters kernel(grace_midr);
        if (has_fabric) add_scf(kernel);
        add_acpi_meter(kernel, 0, "Grace Power Socket 0", [] { return 100; });
        SimulatedAgent agent(kernel);
        agent.run_for(1);
        EXPECT_THAT(agent.why_missing("package_energy"), testing::HasSubstr("do not answer"));
        EXPECT_EQ(agent.record()["counters"].contains("memory_read"), has_fabric);
    }
}

TEST(ArmPower, AGravitonHasNone) {
    FakeKernel kernel(graviton3_midr);
    kernel.files["/sys/class/dmi/id/sys_vendor"] = "Amazon EC2";
    EXPECT_THAT(SimulatedAgent(kernel).why_missing("package_energy"), testing::HasSubstr("AWS gives no reading"));
}

TEST(ArmPower, AMeterWithoutASocketsLabelIsNotTheSockets) {
    for (const char* label : {"", "Total Power", "Module Power Socket 0", "CPU Power Socket X"}) {
        FakeKernel kernel(grace_midr);
        add_scf(kernel);
        add_acpi_meter(kernel, 0, label, [] { return 400; });
        EXPECT_THAT(SimulatedAgent(kernel).why_missing("package_energy"), testing::HasSubstr("acpi_power_meter"));
    }
}

TEST(ArmPower, GraceHoppersSocketIsItsOwnRailsWhateverTheirNumbers) {
    std::array hwmons{0, 1, 2, 3, 4, 5, 10, 11};
    for (unsigned seed = 0; seed < 5; ++seed) {
        std::shuffle(hwmons.begin(), hwmons.end(), std::mt19937(seed));
        FakeKernel kernel(grace_midr);
        make_two_sockets(kernel, 1);
        size_t next = 0;
        for (const auto& rail : {std::pair{"Module", 400.0}, {"Grace", 100.0}, {"CPU", 70.0}, {"SysIO", 10.0}}) {
            for (const int socket : {0, 1}) {
                add_acpi_meter(kernel, hwmons[next++], fmt::format("{} Power Socket {}", rail.first, socket),
                               [watts = socket ? rail.second : 1] { return watts; });
            }
        }
        SimulatedAgent agent(kernel);
        agent.run_for(2);
        EXPECT_NEAR(agent.total("package_energy") + agent.total("dram_energy"), 200, 1e-3);
        EXPECT_NEAR(agent.total("dram_energy"), 40, 1e-3);
        EXPECT_NEAR(agent.total("core_energy"), 140, 1e-3);
        const nlohmann::json counters = agent.record()["counters"];
        EXPECT_EQ(counters["dram_energy"]["unconfirmed"], true);
        EXPECT_EQ(counters["package_energy"]["unconfirmed"], false);
        EXPECT_EQ(counters["package_energy"]["level"], true);
    }
}

TEST(ArmPower, MetersOfMoreSocketsThanTheKernelShowsAreRefused) {
    FakeKernel kernel(grace_midr);
    for (const int socket : {0, 1}) {
        add_acpi_meter(kernel, socket, fmt::format("CPU Power Socket {}", socket), [] { return 70; });
        add_acpi_meter(kernel, 2 + socket, fmt::format("SysIO Power Socket {}", socket), [] { return 1; });
    }
    EXPECT_THAT(SimulatedAgent(kernel).why_missing("package_energy"), testing::HasSubstr("do not match"));
}

TEST(ArmPower, AltraHasAnEstimatedPackageAndNoDram) {
    FakeKernel kernel(altra_midr);
    make_two_sockets(kernel, 0);
    add_xgene(kernel, 0, 1, 150);
    add_xgene(kernel, 1, 0, 80);
    SimulatedAgent agent(kernel);
    agent.run_for(2);
    EXPECT_NEAR(agent.total("package_energy"), 200, 1e-3);
    EXPECT_EQ(agent.record()["counters"]["package_energy"]["unconfirmed"], true);
    EXPECT_THAT(agent.why_missing("dram_energy"), testing::HasSubstr("no meter for it"));
}

// It draws 100 W, of which the CPU takes 70 W and SysIO 10 W. The last digits move with each window.
class GraceMeters : public testing::Test {
protected:
    GraceMeters() {
        add_scf(kernel);
        add_acpi_meter(kernel, 0, "Grace Power Socket 0", [this] { return socket_watts(); });
        cpu_file = add_acpi_meter(kernel, 1, "CPU Power Socket 0", [this] { return cpu_watts(); });
        add_acpi_meter(kernel, 2, "SysIO Power Socket 0", [] { return 10; });
    }

    double moving(double watts) const { return watts + 1e-3 * static_cast<double>(kernel.time / update % 2); }
    static double seconds_of(SimulatedAgent& agent, const char* counter, const char* key) {
        return agent.record()["counters"][counter][key].get<double>() / 1e9;
    }

    FakeKernel kernel{grace_midr};
    Nanoseconds update = 50 * millisecond;
    std::function<double()> socket_watts = [this] { return moving(100); }, cpu_watts = [this] { return moving(70); };
    std::string cpu_file;
};

TEST_F(GraceMeters, HaveTheirWindowAsPeriodUnlessTheyMoveLessOften) {
    for (const Nanoseconds ms : {10, 50, 300}) {
        update = ms * millisecond;
        SimulatedAgent agent(kernel);
        agent.run_for(6);
        EXPECT_NEAR(seconds_of(agent, "package_energy", "period_ns"), std::max(0.05, in_seconds(update)), 0.02) << ms;
    }
}

TEST_F(GraceMeters, PassOverZerosAndUnknownValues) {
    std::mt19937 random(1);
    cpu_watts = [&] { return random() % 4 ? moving(70) : random() % 2 ? 0 : 4'294'967.295; };
    SimulatedAgent agent(kernel);
    agent.run_for(5);
    EXPECT_NEAR(agent.total("package_energy"), 400, 0.1);
    EXPECT_EQ(seconds_of(agent, "package_energy", "gap_ns"), 0);
}

TEST_F(GraceMeters, AreKeptIfTheirFirstReadingComesLate) {
    cpu_watts = [this] { return kernel.seconds() < 0.5 ? 0 : moving(70); };
    SimulatedAgent agent(kernel);
    agent.run_for(5);
    const double gap_s = seconds_of(agent, "package_energy", "gap_ns");
    EXPECT_NEAR(gap_s, 0.3, 0.05);
    EXPECT_NEAR(agent.total("package_energy"), 80 * (5 - gap_s), 0.1);
}

TEST_F(GraceMeters, LeaveAGapOnlyInTheCountersOfARailThatFails) {
    SimulatedAgent agent(kernel);
    agent.run_for(2);
    socket_watts = [] { return 0; };
    agent.run_for(2);
    EXPECT_NEAR(seconds_of(agent, "dram_energy", "gap_ns"), 1.7, 0.05);
    EXPECT_EQ(agent.record()["counters"]["dram_energy"]["gap_reason"], "its power meter gave no new reading");
    EXPECT_NEAR(agent.total("dram_energy"), 80, 0.1);
    for (const char* counter : {"package_energy", "memory_read"}) EXPECT_EQ(seconds_of(agent, counter, "gap_ns"), 0);
}

TEST_F(GraceMeters, LeaveAGapWhereTheAgentWasHeldUpButNoneAfterASuspension) {
    for (const bool polls_first : {true, false}) {
        for (const bool is_suspended : {true, false}) {
            SimulatedAgent agent(kernel);
            agent.run_for(1);
            kernel.time += 3 * second;
            SocketCounters& counters = agent.counters();
            if (polls_first) counters.poll();
            ReadWatch watch;
            const Steps steps = counters.advance(counters.read(watch, [&] { agent.session().look(); }));
            is_suspended ? agent.session().leave_out() : agent.session().add(steps, false);
            agent.run_for(1);
            EXPECT_EQ(seconds_of(agent, "package_energy", "gap_ns"), is_suspended ? 0 : 3) << polls_first;
            EXPECT_NEAR(agent.total("package_energy"), is_suspended ? 160 : 400, 0.1) << polls_first;
        }
    }
}

TEST_F(GraceMeters, ShowAValueThatTheDriverOnlyRepeats) {
    SimulatedAgent agent(kernel);
    agent.run_for(2);
    cpu_watts = [] { return 70.5; };
    agent.run_for(in_seconds(PowerIntegral::longest_repeat) + 2);
    EXPECT_NEAR(seconds_of(agent, "package_energy", "gap_ns"), 2, 0.1);
    EXPECT_GT(seconds_of(agent, "package_energy", "period_ns"), 5);
}

TEST_F(GraceMeters, AddUpToTheSocketEvenWhereTheirDifferenceFalls) {
    cpu_watts = [this] { return moving(kernel.time / (200 * millisecond) % 4 == 1 ? 110 : 50); };
    SimulatedAgent agent(kernel);
    agent.run_for(8);
    EXPECT_NEAR(agent.total("package_energy") + agent.total("dram_energy"), 800, 0.1);
    EXPECT_EQ(seconds_of(agent, "dram_energy", "gap_ns"), 0);
}

TEST_F(GraceMeters, NameThePrivilegeWhereASiteHasClosedThem) {
    kernel.open_errors[cpu_file] = EACCES;
    EXPECT_THAT(SimulatedAgent(kernel).why_missing("package_energy"), testing::HasSubstr("cap_dac_read_search"));
}

}  // namespace
}  // namespace jobmeter
