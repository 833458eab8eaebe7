// Each row of the processor table against the event codes in Linux's uncore drivers and the vendors' lists.
#include <gmock/gmock.h>

#include "tests/unit/support/simulated_agent.hpp"

namespace jobmeter {
namespace {

using Configs = std::set<std::uint64_t>;

struct ModelCase {
    int family, model;
    const char *name, *memory_pmu;
    Configs memory;
    const char* clock_pmu;
    Configs clock;
};

const std::vector<ModelCase>& model_cases() {
    const Configs snb{0x0304, 0x0c04}, knl{0x0103, 0x0203}, icx{0x0f04, 0x3004}, spr{0xcf05, 0xf005};
    const Configs gnr{0xcf05, 0xf005, 0xcf06, 0xf006}, client{1, 2}, free{0x20ff, 0x30ff}, umc{0x10a, 0x20a},
        fixed{0xff};
    const Configs fabric{0x3807, 0x3847, 0x3887, 0x38c7, 0x100003807, 0x100003847, 0x100003887, 0x1000038c7};
    static const std::vector<ModelCase> cases = {
        {6, 0x2d, "Sandy Bridge-EP", "uncore_imc_0", snb, "uncore_ubox", fixed},
        {6, 0x3e, "Ivy Bridge-EP", "uncore_imc_0", snb, "uncore_ubox", fixed},
        {6, 0x3f, "Haswell-EP", "uncore_imc_0", snb, "uncore_ubox", fixed},
        {6, 0x4f, "Broadwell-EP", "uncore_imc_0", snb, "uncore_ubox", fixed},
        {6, 0x57, "Knights Landing", "uncore_imc_0", knl, "uncore_ubox", fixed},
        {6, 0x85, "Knights Mill", "uncore_imc_0", knl, "uncore_cha_0", {0}},
        {6, 0x55, "Skylake-SP or Cascade Lake", "uncore_imc_0", snb, "uncore_ubox", fixed},
        {6, 0x6c, "Ice Lake-SP", "uncore_imc_0", icx, "uncore_ubox", fixed},
        {6, 0x8f, "Sapphire Rapids", "uncore_imc_0", spr, "uncore_cha_0", {1}},
        {6, 0xcf, "Emerald Rapids", "uncore_imc_0", spr, "uncore_cha_0", {1}},
        {6, 0xad, "Granite Rapids", "uncore_imc_0", gnr, "uncore_cha_0", {1}},
        {6, 0xaf, "Sierra Forest", "uncore_imc_0", gnr, "uncore_cha_0", {1}},
        {6, 0x3a, "Sandy or Ivy Bridge", "uncore_imc", client, "uncore_cbox_0", fixed},
        {6, 0x3c, "Haswell", "uncore_imc", client, "uncore_cbox_0", fixed},
        {6, 0x3d, "Broadwell", "uncore_imc", client, "uncore_cbox_0", fixed},
        {6, 0xa5, "Skylake to Comet Lake", "uncore_imc", client, "uncore_cbox_0", fixed},
        {6, 0xa7, "Ice or Rocket Lake", "uncore_imc", client, "uncore_clock", fixed},
        {6, 0x8c, "Tiger Lake", "uncore_imc_free_running_0", free, "uncore_clock", fixed},
        {6, 0xb7, "Alder or Raptor Lake", "uncore_imc_free_running_0", free, "uncore_clock", fixed},
        {6, 0xbe, "Alder Lake-N", "uncore_imc_free_running_0", free, "uncore_clock", fixed},
        {6, 0xaa, "Meteor Lake", "uncore_imc_0", {}, "uncore_cbox_0", {}},
        {6, 0xc6, "Lunar or Arrow Lake", "uncore_imc_0", {}, "uncore_cbox_0", {}},
        {0x17, 0x31, "Zen 2 (EPYC)", "amd_df", fabric, "uncore_ubox", {}},
        {0x17, 0x71, "Zen 2", "amd_df", {}, "uncore_ubox", {}},
        {0x19, 0x01, "Zen 3 (EPYC)", "amd_df", fabric, "uncore_ubox", {}},
        {0x19, 0x30, "Zen 3 (EPYC)", "amd_df", fabric, "uncore_ubox", {}},
        {0x19, 0x21, "Zen 3", "amd_df", {}, "uncore_ubox", {}},
        {0x19, 0xa0, "Zen 4 (EPYC)", "amd_umc_0", umc, "uncore_ubox", {}},
        {0x19, 0x61, "Zen 4", "amd_umc_0", umc, "uncore_ubox", {}},
        {0x1a, 0x02, "Zen 5", "amd_umc_0", umc, "uncore_ubox", {}},
    };
    return cases;
}

TEST(ProcessorTable, GivesEachModelItsOwnEventCodes) {
    std::set<std::string_view> covered;
    for (const ModelCase& model : model_cases()) {
        SCOPED_TRACE(model.name);
        FakeKernel kernel(model.family == 6 ? "GenuineIntel" : "AuthenticAMD", model.family, model.model);
        kernel.add_pmu(model.memory_pmu, {{"format/event", "config:0-7,32-35"}, {"format/rdwrmask", "config:8-9"}});
        kernel.add_pmu(model.clock_pmu);
        EXPECT_EQ(SimulatedAgent(kernel).record()["machine"]["model"], model.name);
        EXPECT_EQ(kernel.configs_of(model.memory_pmu), model.memory);
        EXPECT_EQ(kernel.configs_of(model.clock_pmu), model.clock);
        covered.insert(model.name);
    }
    EXPECT_EQ(covered.size(), processors().size()) << "a row has no case";
}

TEST(MemoryTraffic, SumsExactlyTheChannelsAcrossGapsInTheirNumbers) {
    FakeKernel kernel("GenuineIntel", 6, 0x57);
    for (const char* box : {"uncore_imc_0", "uncore_imc_4", "uncore_imc_11", "uncore_imc_uclk_0",
                            "uncore_imc_free_running_0", "uncore_edc_eclk_0", "uncore_edc_uclk_0"}) {
        kernel.add_pmu(box, {{"events/cas_count_read.scale", "6.103515625e-5"}});
    }
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    EXPECT_EQ(agent.total("memory_read"), 3 * 64e9);
    EXPECT_EQ(agent.total("hbm_write"), 64e9);
}

TEST(MemoryTraffic, OfXeonMaxHasHbmApartAt32BytesAndUnconfirmed) {
    for (const char* box : {"uncore_hbm_0", "uncore_type_14_0"}) {
        FakeKernel kernel("GenuineIntel", 6, 0x8f);
        kernel.add_pmu(box);
        SimulatedAgent agent(kernel);
        agent.run_for(1);
        EXPECT_EQ(agent.total("hbm_read"), 32e9);
        EXPECT_EQ(agent.record()["counters"]["hbm_read"]["unconfirmed"], true);
    }
}

TEST(MemoryTraffic, OfZen4FallsBackToTheFabricsSplitFields) {
    FakeKernel kernel("AuthenticAMD", 0x19, 0x11);
    kernel.add_pmu("amd_df", {{"format/event", "config:0-7,32-37"}, {"format/umask", "config:8-15,24-27"}});
    const SimulatedAgent agent(kernel);
    EXPECT_THAT(kernel.configs_of("amd_df"),
                testing::AllOf(testing::SizeIs(48), testing::IsSupersetOf({0x700fe1fL, 0x20b00ffdfL})));
}

TEST(UncoreClock, OfGraniteRapidsIsTheMeanOverItsDies) {
    FakeKernel kernel("GenuineIntel", 6, 0xad);
    for (int cha = 0; cha < 120; ++cha) kernel.add_pmu("uncore_cha_" + std::to_string(cha));
    kernel.count = [&](const auto& event) {
        return (1 + std::stoi(event.pmu.substr(11)) / 40) * (kernel.time - kernel.start_time);
    };
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    EXPECT_NEAR(agent.total("uncore_clock"), 2e9, 1);
}

TEST(UncoreLimits, ComeFromSysfsOrElseTheRegister) {
    FakeKernel kernel("GenuineIntel", 6, 0x55);
    kernel.registers = {{0x620, [] { return 0x0c18; }}};
    EXPECT_EQ(SimulatedAgent(kernel).record()["machine"]["uncore_min_hz"], 1.2e9);
    const std::string folder = "/sys/devices/system/cpu/intel_uncore_frequency/package_00_die_00/";
    kernel.files.insert({{folder + "min_freq_khz", "800000"}, {folder + "max_freq_khz", "2200000"}});
    EXPECT_EQ(SimulatedAgent(kernel).record()["machine"]["uncore_max_hz"], 2.2e9);
}

TEST(UnknownModel, GetsWhatTheKernelDescribesAndNoGuess) {
    FakeKernel kernel("GenuineIntel", 19, 1);
    kernel.add_power_pmu();
    kernel.add_pmu("uncore_ubox");
    kernel.add_pmu("uncore_imc_0", {{"events/cas_count_read_sch0", "event=0x15,umask=0x01"},
                                    {"events/cas_count_read_sch0.scale", "3.0517578125e-5"},
                                    {"events/cas_count_read_sch0.unit", "MiB"},
                                    {"events/cas_count_write_sch0", "event=0x15,umask=0x02"}});
    kernel.registers = {{0x606, [] { return 0xa0e03; }}};
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    EXPECT_EQ(agent.total("memory_read"), 32e9);
    EXPECT_EQ(agent.record()["counters"]["memory_read"]["unconfirmed"], true);
    EXPECT_GT(agent.total("dram_energy"), 0);
    EXPECT_THAT(agent.why_missing("uncore_clock"), testing::HasSubstr("does not know this processor"));
    EXPECT_THAT(kernel.registers_read, testing::IsEmpty());
    EXPECT_THAT(kernel.configs_of("uncore_ubox"), testing::IsEmpty());
}

TEST(UnknownModel, OfAnotherArchitectureStillGivesTimes) {
    FakeKernel kernel("", 0, 0);
    kernel.files["/proc/cpuinfo"] = "processor\t: 0\nBogoMIPS\t: 2000.00\nCPU implementer\t: 0x41\nCPU part\t: 0xd4f\n";
    SimulatedAgent agent(kernel);
    agent.run_in("step", 1);
    EXPECT_EQ(agent.record()["ranks"][0]["regions"], nlohmann::json::parse("[[0, 1, 1000000000]]"));
    EXPECT_EQ(agent.record()["unavailable"].size(), 5);
}

}  // namespace
}  // namespace jobmeter
