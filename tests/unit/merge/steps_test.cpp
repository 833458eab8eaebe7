// A script's steps, from records that follow one another.
#include <fmt/format.h>

#include <random>

#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

using Steps = MergeTest;

// Each takes 10 s and 1,500 J. The hosts' own clocks differ by far more than their wall clocks do.
Json placed(Json record, const std::string& id, uint64_t start_s) {
    const uint64_t boot_s = record["host"] == "n1" ? 100 : 7000;
    record["id"] = id;
    record["start_ns"] = (boot_s + start_s) * second;
    record["start_unix_ns"] = std::to_string((1'800'000'000 + start_s) * second);
    for (Json& rank : record["ranks"]) rank["start_ns"] = record["start_ns"];
    return record;
}

Json script_step(const std::string& id, uint64_t start_s) {
    Json record = socket_record("n1", 0, {0}, 1);
    record["worlds"] = Json::parse(R"([{"id": "outer", "size": 1, "launcher": "none", "provisional": true}])");
    record["ranks"][0]["provisional"] = true;
    record["ranks"][0]["regions"].clear();
    return placed(record, id, start_s);
}

Json launch(const std::string& host, const std::string& id, uint64_t start_s) {
    Json record = socket_record(host, 0, {0, 1}, 2);
    record["worlds"][0]["id"] = id;
    record["worlds"][0]["command"] = {"./app", id};
    return placed(record, id, start_s);
}

TEST_F(Steps, OfAnyScriptAddUpToTheJobAndSoDoTheTimesOfItsRegions) {
    std::mt19937 random(12);
    std::vector<std::string> kinds;
    double launches = 0;
    for (uint64_t count = 1; count <= 12; ++count) {
        const bool is_launch = count == 1 || random() % 2;
        const std::string id = fmt::format("{:x}", random());
        kinds.emplace_back(is_launch ? "launch" : "script");
        launches += is_launch;
        merge({is_launch ? launch("n1", id, 10 * count) : script_step(id, 10 * count)});
        ASSERT_EQ(report["steps"].size(), count);
        for (size_t index = 0; index < count; ++index) {
            const Json& step = report["steps"][index];
            EXPECT_EQ(step["kind"], kinds[index]);
            EXPECT_THAT(step["start_s"], IsAbout(10.0 * static_cast<double>(index)));
            EXPECT_EQ(step["metrics"]["package_energy_j"], 1500);
        }
        EXPECT_TRUE(complete());
        EXPECT_EQ(job("time_s"), 10 * count);
        EXPECT_EQ(job("package_energy_j"), 1500 * count);
        EXPECT_THAT(in_region({"solve"}, "time_s"), IsAbout(6 * launches));
        EXPECT_THAT(in_region({"solve"}, "package_power_w"), IsAbout(1100.0 / 6));
        EXPECT_THAT(report["job"]["exclusive"]["time_s"], IsAbout(10.0 * static_cast<double>(count) - 6 * launches));
    }
}

TEST_F(Steps, InWhichAScriptHardlyRanCountNothingUnlessTheCountersFailed) {
    const auto counted = [](Json record, uint64_t on_ns, uint64_t cycles) {
        set_core(record, "none", 0, {{"cycles", "instructions"}}, {on_ns, on_ns, cycles, 2 * cycles});
        return record;
    };
    const auto last_step = [&](uint64_t launchs_cycles, uint64_t on_ns, uint64_t cpu_ns) {
        Json script = counted(script_step("b", 10), on_ns, 0);
        script["ranks"][0]["cpu_ns"] = cpu_ns;
        merge({counted(launch("n1", "a", 0), 9 * second, launchs_cycles), script});
        return report["steps"][1];
    };
    for (const uint64_t on_ns : {0, 50'000}) {
        const Json step = last_step(1000, on_ns, 50'000);
        EXPECT_EQ(step["metrics"]["cycles"], 0);
        EXPECT_THAT(step, Marks("cycles"));
        EXPECT_THAT(step["metrics"]["ipc"], IsNull());
        EXPECT_EQ(job("cycles"), 2000);
        EXPECT_THAT(reasons("cycles"), Not(Contains(HasSubstr("never"))));
    }
    EXPECT_THAT(last_step(1000, 0, second / 100)["metrics"]["cycles"], IsNull());
    EXPECT_THAT(last_step(0, 0, 50'000)["metrics"]["cycles"], IsNull());
}

TEST_F(Steps, GiveNoZeroForAGroupThatHadNoTurnWhileAnotherHad) {
    Json script = script_step("b", 10), ranks = launch("n1", "a", 0);
    set_core(ranks, "none", 0, {{"cycles"}, {"instructions"}}, {9 * second, 9 * second, 9, 9 * second, 9 * second, 9});
    set_core(script, "none", 0, {{"cycles"}, {"instructions"}}, {50'000, 50'000, 1000, 50'000, 0, 0});
    script["ranks"][0]["cpu_ns"] = 50'000;
    merge({ranks, script});
    EXPECT_EQ(report["steps"][1]["metrics"]["cycles"], 1000);
    EXPECT_THAT(report["steps"][1]["metrics"]["ipc"], IsNull());
}

TEST_F(Steps, OnOtherNodesTakeTheirPlaceByTheWallClockAndLeaveNodeSecondsUnmeasured) {
    merge({script_step("a", 0), script_step("b", 10), script_step("c", 20), launch("n2", "d", 10)});
    const auto found = std::ranges::find(report["steps"], "launch", [](const Json& step) { return step["kind"]; });
    ASSERT_NE(found, report["steps"].end());
    EXPECT_THAT((*found)["start_s"], IsAbout(10));
    EXPECT_EQ((*found)["command"], Json::array({"./app", "d"}));
    EXPECT_EQ(job("time_s"), 30);
    EXPECT_THAT(report["job"]["exclusive_estimated"], Contains("package_power_w"));
    EXPECT_EQ(report["job"]["unmeasured_node_s"], 20);
    EXPECT_THAT(warnings("nodes_between_launches"), HasSubstr("20 node-seconds of n2"));
}

TEST_F(Steps, ThatRunAtOnceOnTwoNodesDoNotAddTheirTimes) {
    merge({launch("n1", "a", 0), launch("n2", "b", 0)});
    EXPECT_THAT(in_region({"solve"}, "time_s"), IsAbout(6));
    EXPECT_THAT(in_region({"solve"}, "package_power_w"), IsAbout(2200.0 / 6));
}

TEST_F(Steps, ThatOverlapInPartPutTheTimesOfTheRegionsThatTheyShareInDoubt) {
    Json late = launch("n2", "b", 7);
    merge({launch("n1", "a", 0), late});
    EXPECT_THAT(region({"solve"}), Marks("package_power_w"));
    late["regions"][0]["name"] = "other";
    merge({late});
    EXPECT_THAT(region({"solve"}), Not(Marks("time_s")));
}

TEST_F(Steps, HaveTheirWorldAndTheStatusOfTheRankThatFailed) {
    Json crashed = launch("n1", "b", 10);
    crashed["ranks"][0]["exit_status"] = 143;
    crashed["ranks"][1]["exit_status"] = 139;
    merge({launch("n1", "a", 0), crashed});
    EXPECT_EQ(report["steps"][1]["exit_status"], 139);
    EXPECT_THAT(summary, ::testing::ContainsRegex("start +world +ranks +status"));
    EXPECT_THAT(summary, ::testing::ContainsRegex("2 app b +10.00 s +1 +2 +139 "));
}

TEST_F(Steps, ThatEndedWellGiveNoStatusToAScriptThatWasKilled) {
    Json last = script_step("b", 10);
    last["finished"] = false;
    put_job("5f0c", nullptr);
    merge({launch("n1", "a", 0), last});
    EXPECT_THAT(report["job"]["exit_status"], IsNull());
}

TEST_F(Steps, StateTheirSuspensionOnceForTheJob) {
    Json first = launch("n1", "a", 0), later = launch("n1", "b", 50);
    first["suspended_ns"] = 30 * second;
    later["suspended_ns"] = 2 * second;
    merge({first, later});
    EXPECT_EQ(job("suspended_s"), 32);
    EXPECT_THAT(report["steps"][1]["start_s"], IsAbout(20));
    EXPECT_EQ(job("time_s"), 20);
    EXPECT_THAT(summary, HasSubstr("suspended for another 32.0 s"));
}

}  // namespace
}  // namespace jobmeter::merge::testing
