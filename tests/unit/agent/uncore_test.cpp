// The mesh, the user's own events and the controls, on what no virtual node has.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cstring>

#include "tests/unit/support/simulated_agent.hpp"
#include "tests/unit/support/temporary_folder.hpp"

namespace jobmeter {
namespace {

const CorePlan no_core = CorePlan::without_counters("none", "none", Cause::unsupported);
constexpr const Control& frequency = *find_control("uncore-frequency");
constexpr Action hold_frequency = action_to_hold(frequency);

void add_pci_device(FakeKernel& kernel, const std::string& address, const char* id,
                    const std::map<size_t, std::uint32_t>& words) {
    const std::string folder = "/sys/bus/pci/devices/" + address;
    kernel.files[folder + "/vendor"] = "0x8086";
    kernel.files[folder + "/device"] = id;
    std::string& config = kernel.binary_files[folder + "/config"] = std::string(256, '\0');
    for (const auto& [offset, word] : words) std::memcpy(&config[offset], &word, sizeof word);
}

class SkylakeDie : public testing::Test {
protected:
    // This socket's UBox has node id 1, and comes second.
    void add_sockets(std::uint32_t own_tiles) {
        add_pci_device(kernel, "0000:00:08.0", "0x2014", {{0xc0, 0}, {0xd4, 0b000'001}});
        add_pci_device(kernel, "0000:17:1e.3", "0x2083", {{0x9c, 0x0fffffff}});
        add_pci_device(kernel, "0000:80:08.0", "0x2014", {{0xc0, 1}, {0xd4, 0b000'001}});
        add_pci_device(kernel, "0000:85:1e.3", "0x2083", {{0x9c, own_tiles}});
    }
    DieLayout layout(size_t chas) { return read_die_layout(kernel, own_socket(kernel), chas); }

    FakeKernel kernel{"GenuineIntel", 6, 0x55};
};

TEST_F(SkylakeDie, HasItsOwnSocketsTilesNumberedDownEachColumn) {
    add_sockets(0x0ffddfff);  // a Xeon Gold 5220R, with tiles 13 and 17 off
    const DieLayout die = layout(26);
    EXPECT_EQ(die.capid6, 0x0ffddfff);
    ASSERT_EQ(die.places.size(), 26);
    EXPECT_EQ((std::vector{die.places[1], die.places[13], die.places[16], die.places[25]}),
              (std::vector<Tile>{{2, 0}, {0, 3}, {4, 3}, {4, 5}}));
}

TEST_F(SkylakeDie, GetsNoMapFromAnEmptyReadASmallerDieOrAWrongCount) {
    add_sockets(0x3ffff);
    EXPECT_THAT(layout(18).places, testing::IsEmpty());
    add_sockets(0x0ffddfff);
    EXPECT_THAT(layout(24).why_not.reason, testing::HasSubstr("does not match"));
    for (auto& [path, config] : kernel.binary_files) config.resize(64);
    EXPECT_EQ(layout(26).capid6, std::nullopt);
    EXPECT_THAT(layout(26).why_not.reason, testing::HasSubstr("may not read CAPID6"));
}

TEST(Mesh, OfKnightsLandingAndIceLakeHasTheirOwnCodesAndNoMap) {
    const std::map<int, std::set<std::uint64_t>> links{{0x57, {0x03aa, 0x0caa, 0x03ab, 0x0cab}},
                                                       {0x6a, {0x03b2, 0x0cb2, 0x03b8, 0x0cb8}}};
    for (const auto& [model, configs] : links) {
        FakeKernel kernel("GenuineIntel", 6, model);
        for (const char* box : {"uncore_cha_0", "uncore_cha_1", "uncore_cha_2"}) kernel.add_pmu(box);
        SimulatedAgent agent(kernel, no_core, {.mesh = true});
        agent.run_for(1);
        EXPECT_EQ(kernel.configs_of("uncore_cha_2"), configs);
        EXPECT_EQ(agent.total("mesh_left"), 3 * 32e9);
        EXPECT_EQ(agent.record()["counters"]["mesh_up"]["unconfirmed"], model == 0x6a);
        EXPECT_EQ(agent.record()["mesh"]["layout"], nullptr);
        EXPECT_EQ(agent.record()["mesh"]["chas"][2]["counts"][3], 1000000000);
    }
}

TEST(Mesh, ByMsrReadsEachModelsOwnRegistersUntilAnotherToolTakesOne) {
    for (const auto& [model, last_counter] : {std::pair{0x57, 0xe00 + 0x0c * 35 + 0xb}, {0x6a, 0xb60 + 0x0e + 0xb}}) {
        FakeKernel kernel("GenuineIntel", 6, model);
        kernel.registers = {{0x702, [] { return 36; }}};
        for (std::uint32_t address = 0xb00; address < 0x1100; ++address)
            kernel.registers[address] = [&] { return kernel.time; };
        const MeshFacts facts = *identify_cpu(kernel).row->uncore.mesh;
        for (const std::uint32_t base : facts.cha_bases) {
            for (std::uint32_t link = 0; link < links_per_cha; ++link) {
                kernel.registers[base + 1 + link] = [&, link] { return facts.links[link] | 1 << 22; };
            }
        }
        SimulatedAgent agent(kernel, no_core, {.mesh = true});
        agent.run_for(1);
        kernel.registers[0xe02] = [] { return 0x400000; };
        agent.run_for(0.5);
        EXPECT_EQ(agent.record()["counters"]["mesh_up"]["gap_ns"], second / 2);
        EXPECT_THAT(agent.requests, testing::Contains(Action::program_mesh));
        EXPECT_TRUE(kernel.registers_read.contains(last_counter));
        EXPECT_EQ(agent.total("mesh_down"), 1.5 * 36 * 32e9);
    }
}

TEST(Mesh, IsMissingOnAProcessorWithoutKnownEvents) {
    FakeKernel kernel("GenuineIntel", 6, 0x8f);
    kernel.add_pmu("uncore_cha_0");
    EXPECT_THAT(SimulatedAgent(kernel, no_core, {.mesh = true}).why_missing("mesh_up"),
                testing::HasSubstr("no mesh events"));
}

TEST(AgentArguments, CarryARequestAndNothingThatCouldBeAPath) {
    const AgentRequest request{true, {{"a", "uncore_imc", "event=0x4,edge"}}, {{&frequency, {12, 24}}}};
    EXPECT_EQ(parse_arguments(to_arguments(request)), request);
    for (const std::vector<std::string>& words :
         std::vector<std::vector<std::string>>{{"--help"},
                                               {"event", "a", "../x", "event=1"},
                                               {"event", "a", "b", "../../type=1"},
                                               {"event", "a"},
                                               {"uncore-frequency", "24", "12"},
                                               {"uncore-frequency", "1", "128"}}) {
        EXPECT_EQ(parse_arguments(words), std::nullopt);
    }
}

class UncoreControls : public InTemporaryFolder {
protected:
    void SetUp() override {
        if (geteuid() != 0) GTEST_SKIP() << "settings are saved only in a folder of root's";
    }

    void add_limits(const std::string& name, const std::map<std::string, std::string>& more = {}) {
        for (const auto& [file, text] : more) kernel.files[root + name + "/" + file] = text;
        kernel.files.insert(
            {{root + name + "/initial_min_freq_khz", "800000"}, {root + name + "/initial_max_freq_khz", "2500000"}});
        kernel.live_files[root + name + "/min_freq_khz"] = [] { return 1000000; };
        kernel.live_files[root + name + "/max_freq_khz"] = [] { return 2400000; };
    }
    std::string limits(const std::string& name) {
        return fmt::format("{} {}", kernel.live_files[root + name + "/min_freq_khz"](),
                           kernel.live_files[root + name + "/max_freq_khz"]());
    }
    Actions holding(unsigned min, unsigned max) {
        return {kernel, socket, {.held = {{&frequency, {min, max}}}}, folder};
    }

    const std::string root = "/sys/devices/system/cpu/intel_uncore_frequency/";
    FakeKernel kernel{"GenuineIntel", 6, 0x55};
    Socket socket = own_socket(kernel);
};

TEST_F(UncoreControls, HoldARangeBySysfsAndRestoreIt) {
    add_limits("package_00_die_00");
    add_limits("package_01_die_00");
    Actions actions = holding(12, 20);
    EXPECT_FALSE(actions.act(hold_frequency));
    EXPECT_EQ(limits("package_00_die_00"), "1200000 2000000");
    EXPECT_EQ(limits("package_01_die_00"), "1000000 2400000");
    actions.writer().restore();
    EXPECT_EQ(limits("package_00_die_00"), "1000000 2400000");
    EXPECT_EQ(holding(26, 26).act(hold_frequency).value_or(Obstacle{}).reason,
              "this uncore runs only from 0.8 to 2.5 GHz");
}

TEST_F(UncoreControls, NameTheLeastCapabilityThatOpensARoute) {
    kernel.open_errors["/dev/cpu/0/msr"] = EPERM;
    EXPECT_THAT(holding(18, 18).act(hold_frequency).value_or(Obstacle{}).remedy,
                testing::HasSubstr("cap_sys_rawio,cap_dac_override"));
    add_limits("package_00_die_00");
    kernel.open_errors[root + "package_00_die_00/max_freq_khz"] = EACCES;
    const Obstacle by_sysfs = holding(18, 18).act(hold_frequency).value_or(Obstacle{});
    EXPECT_THAT(by_sysfs.reason, testing::HasSubstr("sysfs"));
    EXPECT_THAT(by_sysfs.remedy, testing::HasSubstr("cap_dac_override"));
}

TEST_F(UncoreControls, LeaveAClockThatPerfHasToItsDriverAndBlameNoFolder) {
    kernel.registers[0x703] = [] { return 0; };
    EXPECT_FALSE(Actions(kernel, socket, {}, folder).act(Action::enable_clock));
    EXPECT_EQ(kernel.registers[0x703](), 0);
}

TEST_F(UncoreControls, WithTpmiWriteEachClusterButNotThePackageOrAnIoDie) {
    add_limits("package_00_die_00");
    add_limits("uncore00", {{"package_id", "0"}, {"agent_types", "core cache memory"}});
    add_limits("uncore01", {{"package_id", "0"}, {"agent_types", "io"}});
    add_limits("uncore02", {{"package_id", "1"}});
    EXPECT_FALSE(holding(18, 18).act(hold_frequency));
    EXPECT_EQ(limits("uncore00"), "1800000 1800000");
    for (const char* other : {"package_00_die_00", "uncore01", "uncore02"}) EXPECT_EQ(limits(other), "1000000 2400000");
}

TEST_F(UncoreControls, JudgeARequestByTheOriginalAndNotByAKilledJobsValue) {
    kernel.registers[0x620] = [] { return 0xff0000'0c18; };
    EXPECT_FALSE(holding(18, 18).act(hold_frequency));
    EXPECT_FALSE(holding(24, 24).act(hold_frequency));
    EXPECT_EQ(kernel.registers[0x620](), 0xff0000'1818);
    Actions(kernel, socket, {}, folder).writer().restore();
    EXPECT_EQ(kernel.registers[0x620](), 0xff0000'0c18);
}

TEST_F(UncoreControls, DoNotRestoreACounterThatAnotherToolHasTakenOver) {
    for (std::uint32_t address = 0xe00; address < 0xe10; ++address) kernel.registers[address] = [] { return 0; };
    Actions actions(kernel, socket, {.chas_by_msr = 1}, folder);
    EXPECT_FALSE(actions.act(Action::program_mesh));
    kernel.registers[0xe02] = [] { return 0x400034; };
    EXPECT_FALSE(actions.writer().restore());
    EXPECT_EQ(kernel.registers[0xe01](), 0);
    EXPECT_EQ(kernel.registers[0xe02](), 0x400034);
}

TEST_F(UncoreControls, LeaveChasThatAnotherToolUsesAlone) {
    for (std::uint32_t address = 0xe00; address < 0xe20; ++address) kernel.registers[address] = [] { return 0; };
    kernel.registers[0xe12] = [] { return 0x400034; };
    EXPECT_THAT(
        Actions(kernel, socket, {.chas_by_msr = 2}, folder).act(Action::program_mesh).value_or(Obstacle{}).reason,
        testing::HasSubstr("another tool"));
    EXPECT_EQ(kernel.registers[0xe01](), 0);
}

}  // namespace
}  // namespace jobmeter
