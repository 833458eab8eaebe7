#include <gmock/gmock.h>

#include <cmath>

#include "tests/unit/support/simulated_agent.hpp"

namespace jobmeter {
namespace {

using testing::HasSubstr;

constexpr int skylake_sp = 0x55, sapphire_rapids = 0x8f, granite_rapids = 0xad, knights_landing = 0x57;
constexpr std::uint64_t range_of_2_14 = 262143328850, range_of_fixed_unit = 65712999613;

// As the hardware counts: 32 bits of 2^-exponent J.
std::uint64_t rapl_ticks(const FakeKernel& kernel, double watts, int exponent) {
    return static_cast<std::uint64_t>(std::ldexp(watts * kernel.seconds(), exponent));
}

FakeKernel::Counter rapl_register(const FakeKernel& kernel, double watts, int exponent) {
    return [&kernel, watts, exponent] { return 0xabcd00000000 | (rapl_ticks(kernel, watts, exponent) & 0xffffffff); };
}

FakeKernel::Counter zone_file(const FakeKernel& kernel, double watts, int exponent, std::uint64_t nanojoules) {
    return [=, &kernel] { return (rapl_ticks(kernel, watts, exponent) & 0xffffffff) * nanojoules / 1000; };
}

void expect_900_kj_in_3000_s(FakeKernel& kernel, const char* route) {
    SimulatedAgent agent(kernel);
    agent.run_in("hours", 0.01);
    agent.run_for(2999.99, 375 * millisecond);
    EXPECT_NEAR(agent.total("package_energy"), 900e3, 5);
    EXPECT_EQ(agent.record()["counters"]["package_energy"]["route"], route);
    EXPECT_EQ(agent.record()["counters"]["package_energy"]["gap_ns"], 0);
}

TEST(PackageEnergy, LosesNoWrapByPerf) {
    FakeKernel kernel("GenuineIntel", 6, skylake_sp);
    kernel.add_power_pmu();
    kernel.count = [&](const auto&) { return rapl_ticks(kernel, 300, 14) << 18; };
    expect_900_kj_in_3000_s(kernel, "perf");
}

TEST(PackageEnergy, LosesNoWrapByPowercap) {
    FakeKernel kernel("GenuineIntel", 6, skylake_sp);
    kernel.add_zone("intel-rapl:0", "package-0", range_of_2_14, zone_file(kernel, 300, 14, 61035));
    expect_900_kj_in_3000_s(kernel, "powercap");
}

TEST(PackageEnergy, LosesNoWrapByMsr) {
    FakeKernel kernel("GenuineIntel", 6, skylake_sp);
    kernel.registers = {{0x606, [] { return 0xa0e03; }}, {0x611, rapl_register(kernel, 300, 14)}};
    expect_900_kj_in_3000_s(kernel, "msr");
}

TEST(PackageEnergy, LosesNoWrapByAmdsMsr) {
    FakeKernel kernel("AuthenticAMD", 0x19, 0x11);
    kernel.registers = {{0xc0010299, [] { return 0xa1003; }}, {0xc001029b, rapl_register(kernel, 300, 16)}};
    expect_900_kj_in_3000_s(kernel, "msr");
}

TEST(PackageEnergy, LosesNoWrapWherePerfStepsBack) {
    FakeKernel kernel("GenuineIntel", 6, granite_rapids);
    kernel.add_power_pmu();
    kernel.add_zone("intel-rapl:0", "package-0", range_of_2_14, {});
    kernel.open_errors["/sys/class/powercap/intel-rapl:0/energy_uj"] = EACCES;
    kernel.count = [&](const auto&) { return (rapl_ticks(kernel, 300, 14) & 0xffffffff) << 18; };
    expect_900_kj_in_3000_s(kernel, "perf");
}

TEST(PackageEnergy, MatchesARealSkylakeReading) {
    FakeKernel kernel("GenuineIntel", 6, skylake_sp);
    const auto between = [&](std::uint64_t first, std::uint64_t last) {
        return [&, first, last] { return first + std::llround((last - first) * kernel.seconds() / 1.02203); };
    };
    kernel.registers = {{0x606, [] { return 0xa0e03; }},
                        {0x611, between(1419877153, 1420885932)},
                        {0x619, between(3290415903, 3290810816)},
                        {0x704, between(146162972074879, 146165394191015)}};
    SimulatedAgent agent(kernel);
    agent.run_for(1.02203);
    EXPECT_NEAR(agent.total("package_energy"), 61.571, 0.001);
    EXPECT_NEAR(agent.total("dram_energy"), 6.026, 0.001);
    EXPECT_NEAR(agent.total("uncore_clock") / 1.02203, 2.370e9, 1e6);
}

TEST(PackageEnergy, ComesFromTheZoneOfThatNameAlone) {
    FakeKernel kernel("GenuineIntel", 6, 0x9e);
    kernel.add_zone("intel-rapl:0", "psys", range_of_2_14, zone_file(kernel, 500, 14, 61035));
    kernel.add_zone("intel-rapl:1", "package-1", range_of_2_14, zone_file(kernel, 70, 14, 61035));
    kernel.add_zone("intel-rapl:2", "package-0", range_of_2_14, zone_file(kernel, 50, 14, 61035));
    kernel.add_zone("intel-rapl:2:0", "uncore", range_of_2_14, zone_file(kernel, 9, 14, 61035));
    kernel.add_zone("intel-rapl:2:1", "core", range_of_2_14, zone_file(kernel, 30, 14, 61035));
    kernel.add_zone("intel-rapl-mmio:0", "package-0", range_of_2_14, zone_file(kernel, 50, 14, 61035));
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    EXPECT_NEAR(agent.total("package_energy"), 50, 0.01);
    EXPECT_NEAR(agent.total("core_energy"), 30, 0.01);
}

TEST(DramEnergy, HasEachModelsOwnUnitByMsr) {
    for (const auto& [model, exponent] :
         {std::pair{0x2d, 14}, {0x3f, 16}, {0x56, 16}, {0x57, 16}, {0x6a, 16}, {0x8f, 14}}) {
        FakeKernel kernel("GenuineIntel", 6, model);
        kernel.registers = {{0x606, [] { return 0xa0e03; }}, {0x619, rapl_register(kernel, 20, exponent)}};
        SimulatedAgent agent(kernel);
        agent.run_for(1);
        EXPECT_NEAR(agent.total("dram_energy"), 20, 0.01) << model;
    }
}

TEST(DramEnergy, IsRidOfPowercapsRoundedUnit) {
    FakeKernel kernel("GenuineIntel", 6, skylake_sp);
    kernel.add_zone("intel-rapl:0", "package-0", range_of_2_14, zone_file(kernel, 100, 14, 61035));
    kernel.add_zone("intel-rapl:0:0", "dram", range_of_fixed_unit, zone_file(kernel, 20, 16, 15300));
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    EXPECT_NEAR(agent.total("dram_energy"), 20, 0.001);
}

TEST(DramEnergy, IsRightOnSapphireRapidsWhicheverUnitTheKernelApplies) {
    for (const int shift : {16, 18}) {
        FakeKernel kernel("GenuineIntel", 6, sapphire_rapids);
        kernel.add_power_pmu();
        kernel.count = [&](const auto&) { return rapl_ticks(kernel, 20, 14) << shift; };
        SimulatedAgent agent(kernel);
        agent.run_for(1);
        EXPECT_NEAR(agent.total("dram_energy"), 20, 0.01) << shift;
    }
    FakeKernel kernel("GenuineIntel", 6, sapphire_rapids);
    kernel.add_zone("intel-rapl:0", "package-0", range_of_2_14, zone_file(kernel, 100, 14, 61035));
    kernel.add_zone("intel-rapl:0:0", "dram", range_of_fixed_unit, zone_file(kernel, 20, 14, 15300));
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    EXPECT_NEAR(agent.total("dram_energy"), 20, 0.01);
}

TEST(CoreEnergy, IsNeverAskedOfKnightsLandingOrTakenFromAmdsSingleCore) {
    FakeKernel knights("GenuineIntel", 6, knights_landing), zen("AuthenticAMD", 0x19, 0x01);
    for (FakeKernel* kernel : {&knights, &zen}) {
        kernel->add_power_pmu();
        kernel->registers = {{0x606, [] { return 0xa0e03; }}};
        SimulatedAgent agent(*kernel);
        EXPECT_FALSE(agent.record()["counters"].contains("core_energy"));
        EXPECT_FALSE(kernel->configs_of("power").contains(1));
        EXPECT_FALSE(kernel->registers_read.contains(0x639));
    }
}

TEST(PowerLimitedTime, TakesItsUnitFromBits16To19) {
    FakeKernel kernel("GenuineIntel", 6, skylake_sp);
    kernel.registers = {{0x606, [] { return 0xa0e03; }}, {0x613, rapl_register(kernel, 0.25, 10)}};
    SimulatedAgent agent(kernel);
    agent.run_for(8);
    EXPECT_NEAR(agent.total("power_limited"), 2, 0.002);
}

TEST(TwoDiePackage, AddsBothDiesAndReadsEachFromItsOwnCpus) {
    FakeKernel kernel("GenuineIntel", 6, skylake_sp);
    for (const int cpu : {0, 2}) {
        const std::string topology = "/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/";
        kernel.files[topology + "die_id"] = std::to_string(cpu / 2);
        kernel.files[topology + "die_cpus_list"] = cpu ? "2-3" : "0-1";
    }
    kernel.add_power_pmu();
    kernel.files[std::string(pmu_directory) + "/power/cpumask"] = "0,2";
    // As the kernel does: the read takes the register of the caller's die.
    kernel.count = [&](const auto&) { return rapl_ticks(kernel, *kernel.bound.begin() < 2 ? 100 : 150, 14) << 18; };
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    EXPECT_NEAR(agent.total("package_energy"), 250, 0.01);
    EXPECT_EQ(kernel.bound, CpuSet{0});

    kernel.allowed = {0, 1};
    EXPECT_THAT(SimulatedAgent(kernel).why_missing("package_energy"), HasSubstr("cpuset"));
}

TEST(EnergyRoutes, TheFirstThatCountsServes) {
    FakeKernel kernel("GenuineIntel", 6, skylake_sp);
    kernel.add_power_pmu();
    kernel.count = [](const auto&) { return 0; };
    kernel.registers = {{0x606, [] { return 0xa0e03; }}, {0x611, rapl_register(kernel, 100, 14)}};
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    EXPECT_EQ(agent.record()["counters"]["package_energy"]["route"], "msr");
    EXPECT_THAT(agent.why_missing("dram_energy"), HasSubstr("stands still"));
}

TEST(EnergyRoutes, ADeniedOneNamesTheNarrowestCapability) {
    FakeKernel kernel("GenuineIntel", 6, skylake_sp);
    kernel.open_errors["/dev/cpu/0/msr"] = EPERM;
    EXPECT_THAT(SimulatedAgent(kernel).why_missing("package_energy"), HasSubstr("cap_sys_rawio"));
    kernel.add_zone("intel-rapl:0", "package-0", range_of_2_14, {});
    kernel.open_errors["/sys/class/powercap/intel-rapl:0/energy_uj"] = EACCES;
    EXPECT_THAT(SimulatedAgent(kernel).why_missing("package_energy"), Not(HasSubstr("cap_sys_rawio")));
    kernel.add_power_pmu();
    kernel.refusal = [](const auto&) { return EACCES; };
    EXPECT_THAT(SimulatedAgent(kernel).why_missing("package_energy"),
                AllOf(HasSubstr("cap_perfmon"), Not(HasSubstr("cap_dac"))));
}

TEST(AbsentDomain, ThatPerfAndPowercapBothLackAsksForNoPrivilege) {
    FakeKernel kernel("GenuineIntel", 6, 0x55);
    kernel.add_pmu("power", {{"events/energy-pkg", "event=0x02"}, {"events/energy-pkg.scale", "1e-9"}});
    kernel.add_zone("intel-rapl:0", "package-0", 262143328850, [] { return 0; });
    kernel.open_errors["/dev/cpu/0/msr"] = EACCES;
    EXPECT_THAT(SimulatedAgent(kernel, CorePlan::without_counters("none", "none", Cause::unsupported))
                    .why_missing("dram_energy"),
                testing::HasSubstr("no such RAPL domain"));
}

}  // namespace
}  // namespace jobmeter
