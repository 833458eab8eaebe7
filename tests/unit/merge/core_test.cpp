#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

class Core : public MergeTest {
protected:
    void expect_shares(double retiring, double bad_speculation, double frontend, double backend) const {
        EXPECT_THAT(job("tma_retiring"), IsAbout(retiring));
        EXPECT_THAT(job("tma_bad_speculation"), IsAbout(bad_speculation));
        EXPECT_THAT(job("tma_frontend_bound"), IsAbout(frontend));
        EXPECT_THAT(job("tma_backend_bound"), IsAbout(backend));
    }

    void count_cycles(uint64_t cycles) { set_core(record, "none", 0, {{"cycles", "instructions"}}, cycles_of(cycles)); }
    static Json cycles_of(uint64_t cycles) { return {second, second, cycles, 2 * cycles}; }
    Json& row(size_t region, size_t rank = 0) { return record["ranks"][rank]["regions"][region]; }

    void count_skylake_with_smt(const std::string& recovery, uint64_t one_thread_active) {
        record = lone_record();
        set_core(record, "intel_cycles", 4,
                 {{"cycles", "uops_issued", "uops_retired", "fetch_bubbles", recovery, "one_thread_active",
                   "crystal_cycles"}},
                 {second, second, 1000, 900, 800, 200, 50, one_thread_active, 10});
        record["core_plans"][0]["smt"] = true;
        merge({record});
    }

    Json record = lone_record();
    const std::vector<std::string> slots_group{"slots",          "retiring",      "bad_speculation",
                                               "frontend_bound", "backend_bound", "cycles"};
};

TEST_F(Core, BeforeIceLakeASlotIsAQuarterOfACycle) {
    set_core(record, "intel_cycles", 4, {{"cycles", "uops_issued", "uops_retired", "fetch_bubbles", "recovery_cycles"}},
             {second, second, 1000, 1200, 1000, 400, 50});
    merge({record});
    expect_shares(0.25, 0.1, 0.1, 0.55);
}

TEST_F(Core, WithSmtTheSlotsFollowHowLongTheSiblingWasIdle) {
    count_skylake_with_smt("recovery_cycles", 10);
    expect_shares(0.2, 0.075, 0.05, 0.675);
    EXPECT_THAT(report["job"]["estimated"], IsEmpty());
    count_skylake_with_smt("recovery_cycles_any", 0);
    expect_shares(0.4, 0.1, 0.1, 0.4);
    EXPECT_THAT(report["job"]["estimated"], IsEmpty());
}

TEST_F(Core, ABusySiblingWithoutItsRecoveryCyclesMakesTwoSharesEstimated) {
    count_skylake_with_smt("recovery_cycles", 0);
    EXPECT_EQ(report["job"]["estimated"], Json::array({"tma_bad_speculation", "tma_backend_bound"}));
}

TEST_F(Core, GroupsThatTookTurnsAreScaledByTheirOwnCycles) {
    // Both ran half of the time, but the second while the clock was three times as fast.
    set_core(record, "intel_knights", 2,
             {{"cycles", "uops_retired"}, {"cycles", "fetch_stall_cycles", "mispredict_cycles"}},
             {2 * second, second, 1000, 800, 2 * second, second, 3000, 600, 300});
    merge({record});
    EXPECT_EQ(job("cycles"), 4000);
    expect_shares(0.4, 0.1, 0.2, 0.3);
    EXPECT_THAT(report["job"]["estimated"], IsEmpty());
}

TEST_F(Core, AGroupWithFewTurnsIsEstimatedAndOneWithNoneIsNull) {
    set_core(record, "none", 0, {{"cycles"}, {"cycles", "instructions"}, {"cycles", "flops_1"}},
             {second, second / 2, 5000, second, second / 100, 100, 200, second, 0, 0, 0});
    merge({record});
    EXPECT_EQ(job("instructions"), 20000);
    EXPECT_THAT(report["job"], Marks("ipc"));
    EXPECT_THAT(report["job"], Not(Marks("cycles")));
    EXPECT_THAT(job("flops"), IsNull());
}

TEST_F(Core, IceLakesSharesArePartsOfTheirSumCorrectedByDroppedUopsAndClears) {
    std::vector group = slots_group;
    group.insert(group.end(), {"uop_dropping", "clears"});
    set_core(record, "intel_slots", 5, {group}, {second, second, 1000, 270, 90, 180, 360, 200, 20, 2});
    merge({record});
    expect_shares(0.3, 0.11, 0.18, 0.41);
    EXPECT_FALSE(report["job"]["metrics"].contains("tma_memory_bound"));
}

TEST_F(Core, LevelTwoSplitsEachShareAndIsNullIfARankLacksIt) {
    std::vector group = slots_group;
    group.insert(group.end(), {"heavy_operations", "branch_mispredicts", "fetch_latency", "memory_bound"});
    record = socket_record("n1", 0, {0}, 2);
    set_core(record, "intel_slots", 6, {group}, {second, second, 1000, 300, 100, 200, 400, 200, 100, 70, 50, 350});
    Json older = socket_record("n2", 0, {1}, 2);
    set_core(older, "intel_slots", 5, {slots_group}, {second, second, 3000, 2100, 300, 300, 300, 600});
    merge({record, older});
    const Json& first = report["ranks"][0]["metrics"];
    EXPECT_THAT(first["tma_memory_bound"], IsAbout(0.35));
    EXPECT_THAT(first["tma_core_bound"], IsAbout(0.05));
    EXPECT_THAT(first["tma_light_operations"], IsAbout(0.2));
    EXPECT_THAT(first["tma_machine_clears"], IsAbout(0.03));
    EXPECT_THAT(first["tma_fetch_bandwidth"], IsAbout(0.15));
    EXPECT_THAT(job("tma_memory_bound"), IsNull());
    expect_shares(0.6, 0.1, 0.125, 0.175);  // slots are summed, not shares averaged
}

TEST_F(Core, AmdShowsSmtContentionAsAFifthShare) {
    set_core(record, "amd_slots", 8, {{"cycles", "frontend_bound", "backend_bound", "uops_retired", "uops_issued"}},
             {second, second, 1000, 800, 2400, 2000, 2400});
    merge({record});
    expect_shares(0.25, 0.05, 0.1, 0.3);
    EXPECT_THAT(job("tma_smt_contention"), IsAbout(0.3));
}

TEST_F(Core, AmdHasLevelTwoOfTheFrontAndBackEndWhoseFewTurnsLeaveLevelOneFirm) {
    set_core(record, "amd_slots", 8,
             {{"cycles", "frontend_bound", "backend_bound", "uops_retired", "uops_issued"},
              {"cycles", "unfed_cycles", "incomplete_cycles", "load_cycles"}},
             {second, second / 100 * 99, 9900, 7920, 39600, 19800, 23760, second, second / 100, 100, 4, 60, 45});
    merge({record});
    EXPECT_THAT(job("tma_fetch_latency"), IsAbout(0.04));
    EXPECT_THAT(job("tma_memory_bound"), IsAbout(0.375));
    EXPECT_THAT(job("tma_core_bound"), IsAbout(0.125));
    EXPECT_THAT(report["job"], Marks("tma_memory_bound"));
    EXPECT_THAT(report["job"], Not(Marks("tma_backend_bound")));
    EXPECT_FALSE(report["job"]["metrics"].contains("tma_heavy_operations"));
}

TEST_F(Core, FractionsThatMissTheSlotsByMoreThanRoundingAreEstimated) {
    for (const uint64_t backend : {410, 500}) {
        record = lone_record();
        set_core(record, "intel_slots", 5, {slots_group}, {second, second, 1000, 300, 100, 200, backend, 200});
        merge({record});
        EXPECT_EQ(report["job"]["estimated"].size(), backend == 500 ? 4 : 0);
    }
}

TEST_F(Core, KindsOfCoreAddUpUnscaled) {
    set_core(record, "intel_slots", 6, {slots_group}, {4 * second, second, 600, 300, 0, 0, 300, 100});
    set_core(record, "intel_atom", 5, {{"cycles", "retiring", "frontend_bound", "backend_bound", "flops_1"}},
             {4 * second, 3 * second, 80, 100, 100, 100, 7});
    merge({record});
    EXPECT_EQ(job("cycles"), 180);
    expect_shares(0.4, 0.1, 0.1, 0.4);
    EXPECT_THAT(job("flops"), IsNull());
}

TEST_F(Core, AShareFarOutsideZeroToOneIsNullAndNotClamped) {
    set_core(record, "intel_atom", 2, {{"cycles", "retiring", "frontend_bound", "backend_bound"}},
             {second, second, 1000, 1500, 500, 1000});
    merge({record});
    EXPECT_THAT(job("tma_retiring"), IsNull());
    EXPECT_THAT(reasons("tma_retiring"), ElementsAre(HasSubstr("far outside 0 to 1")));
    EXPECT_EQ(job("cycles"), 1000);
}

TEST_F(Core, FlopsAreWeightedAndTheFrequencyFollowsTheReferenceClock) {
    set_core(record, "none", 0, {{"cycles", "ref_cycles", "flops_1", "flops_8", "flops_8"}},
             {2 * second, 2 * second, 6e9, 4e9, 1e9, 70e9, 1.875e9});
    merge({record});
    EXPECT_EQ(job("flops"), 576'000'000'000);
    EXPECT_THAT(job("flops_per_s"), IsAbout(57.6e9));
    EXPECT_THAT(job("flops_per_byte"), IsAbout(1));
    EXPECT_THAT(job("core_frequency_hz"), IsAbout(3e9));
}

TEST_F(Core, WithoutAReferenceClockTheFrequencyFollowsAperfOrElseIsEstimated) {
    set_core(record, "none", 0, {{"cycles", "aperf", "mperf"}}, {second, second, 1.5e9, 3e9, 2e9});
    merge({record});
    EXPECT_THAT(job("core_frequency_hz"), IsAbout(3e9));
    EXPECT_THAT(report["job"], Not(Marks("core_frequency_hz")));

    record = lone_record();
    set_core(record, "none", 0, {{"cycles"}}, {second, second, 2.9e9});
    record["core_plans"][0]["unavailable"].push_back({{"counter", "ref_cycles"}, {"reason", "r"}, {"remedy", "r"}});
    merge({record});
    EXPECT_THAT(job("core_frequency_hz"), IsAbout(2.9e9));
    EXPECT_THAT(report["job"], Marks("core_frequency_hz"));
}

TEST_F(Core, ACountThatNoCoreCanReachIsNull) {
    const std::vector<std::string> events{"cycles", "instructions", "ref_cycles", "flops_8"};
    const std::vector<std::string> metrics{"cycles", "instructions", "core_frequency_hz", "flops"};
    for (size_t broken = 0; broken < events.size(); ++broken) {
        Json values{1000 * second, 1000 * second, 3e12, 9e12, 2e12, 6e12};
        values[2 + broken] = uint64_t{1} << 47;
        record = lone_record();
        set_core(record, "none", 0, {events}, values);
        merge({record});
        EXPECT_THAT(reasons(metrics[broken]), Contains(HasSubstr("more than any core can reach")));
        EXPECT_THAT(job(broken == 1 ? "flops" : "instructions"), Not(IsNull()));
    }
}

TEST_F(Core, ATotalThatLacksARankIsNull) {
    record = socket_record("n1", 0, {0, 1, 2}, 3);
    count_cycles(1000);
    record["ranks"][1]["core"] = {second, 0, 0, 0};
    record["ranks"][2]["core"] = {second, second, 0, 0};
    merge({record});
    EXPECT_THAT(job("cycles"), IsNull());
    EXPECT_EQ(report["job"]["partial"]["cycles"], Json::parse(R"({"sum": 1000, "ranks": 1})"));
    EXPECT_THAT(reasons("cycles"), Contains(HasSubstr("never got onto the hardware")));
    EXPECT_THAT(reasons("cycles"), Contains(HasSubstr("never advanced")));
}

TEST_F(Core, ASampledRegionIsScaledAndNeverMakesItsParentsOwnPartNegative) {
    count_cycles(10000);
    add_reading(row(0), 1, 6 * second, 0, cycles_of(6000));
    add_reading(row(1), 500, second / 2, 3 * second / 2, cycles_of(1600));
    merge({record});
    EXPECT_EQ(in_region({"solve", "halo"}, "cycles"), 5999);  // 6400 by its sample, but no more than its parent
    EXPECT_THAT(region({"solve", "halo"}), Not(Marks("cycles")));
    EXPECT_EQ(region({"solve"})["exclusive"]["cycles"], 1);
    EXPECT_THAT(region({"solve"})["exclusive_estimated"], Contains("cycles"));
    EXPECT_EQ(report["job"]["exclusive"]["cycles"], 4000);
}

TEST_F(Core, AThinSampleAndVeryShortVisitsAreEstimated) {
    count_cycles(10000);
    add_reading(row(0), 3, second, 5 * second, cycles_of(1000));
    add_reading(row(1), second / 1000, 2 * second, 0, cycles_of(2000));
    merge({record});
    EXPECT_THAT(region({"solve"}), Marks("cycles"));
    EXPECT_THAT(region({"solve", "halo"}), Marks("cycles"));
}

TEST_F(Core, ARegionThatWasNeverReadIsNullAndSoIsItsParentsOwnPart) {
    count_cycles(10000);
    add_reading(row(0), 1, 6 * second, 0, cycles_of(6000));
    merge({record});
    EXPECT_THAT(in_region({"solve", "halo"}, "cycles"), IsNull());
    EXPECT_THAT(region({"solve"})["exclusive"]["cycles"], IsNull());
    EXPECT_EQ(in_region({"solve"}, "cycles"), 6000);
    EXPECT_THAT(summary, HasSubstr("in some regions: core counters were not read"));
}

TEST_F(Core, OtherRanksStandInForAFewThatNeverReadARegion) {
    record = socket_record("n1", 0, {0, 1, 2, 3, 4, 5}, 6);
    count_cycles(10000);
    for (size_t rank = 1; rank < 6; ++rank) add_reading(row(0, rank), 1, 6 * second, 0, cycles_of(6000));
    for (size_t rank = 2; rank < 6; ++rank) add_reading(row(1, rank), 4, 2 * second, 0, cycles_of(2000));
    merge({record});
    EXPECT_EQ(in_region({"solve"}, "cycles"), 36000);
    EXPECT_THAT(region({"solve"}), Marks("cycles"));
    EXPECT_THAT(in_region({"solve", "halo"}, "cycles"), IsNull());
    EXPECT_EQ(table("ranks.csv")[1]["cycles"], "");
}

}  // namespace
}  // namespace jobmeter::merge::testing
