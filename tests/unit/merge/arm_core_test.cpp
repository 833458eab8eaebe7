#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

class ArmCounts : public MergeTest {
protected:
    // Of 1,000 cycles, in which 1,800 of 2,000 operations retired.
    void count_stalls(const std::string& method, unsigned width, uint64_t front, uint64_t back,
                      const std::string& last_event = "mispredictions", uint64_t last_count = 10) {
        Json record = lone_record();
        set_core(record, method, width,
                 {{"cycles", "uops_retired", "uops_issued", "frontend_bound", "backend_bound", last_event}},
                 {second, second, 1000, 1800, 2000, front, back, last_count});
        merge({record});
    }

    void expect_shares(double frontend, double backend, double retiring, double bad_speculation) const {
        EXPECT_THAT(job("tma_frontend_bound"), IsAbout(frontend));
        EXPECT_THAT(job("tma_backend_bound"), IsAbout(backend));
        EXPECT_THAT(job("tma_retiring"), IsAbout(retiring));
        EXPECT_THAT(job("tma_bad_speculation"), IsAbout(bad_speculation));
    }

    const Json& flops(const std::string& scalable_event, uint64_t scalable_count) {
        Json record = lone_record();
        set_core(record, "none", 0, {{"cycles", "fixed_flops", scalable_event}},
                 {second, second, 1000, 100, scalable_count});
        merge({record});
        return job("flops");
    }
};

TEST_F(ArmCounts, V1AndV2BlameAMispredictionsStallsOnDifferentEnds) {
    count_stalls("arm_v2", 8, 1600, 4000);
    expect_shares(0.19, 0.47, 0.27, 0.07);
    count_stalls("arm_v1", 8, 1600, 4000);
    expect_shares(0.16, 0.50, 0.27, 0.07);
}

TEST_F(ArmCounts, AnEarlyN2CountsOneStallTooManyInEachCycle) {
    count_stalls("arm_early_n2", 5, 2000, 2500);
    expect_shares(0.19, 0.47, 0.27, 0.07);
    count_stalls("arm_v2", 5, 2000, 2500);
    expect_shares(0.39, 0.47, 0.09, 0.05);
}

TEST_F(ArmCounts, AnUnknownOneIsEstimatedWhereItsStallsDoNotAddUp) {
    count_stalls("arm_slots", 8, 1600, 4000, "stalled_slots", 5600);
    expect_shares(0.2, 0.5, 0.27, 0.03);
    EXPECT_THAT(report["job"], Not(Marks("tma_retiring")));
    count_stalls("arm_slots", 8, 1600, 4000, "stalled_slots", 6400);
    EXPECT_THAT(report["job"], Marks("tma_retiring"));
}

TEST_F(ArmCounts, WithoutAWidthOrWithStallsStuckAtZeroHasNoTopDown) {
    count_stalls("arm_v2", 0, 1600, 4000);
    EXPECT_THAT(job("tma_retiring"), IsNull());
    for (const char* method : {"arm_v1", "arm_v2", "arm_early_n2"}) {
        count_stalls(method, 8, 0, 0);
        EXPECT_THAT(job("tma_retiring"), IsNull());
        EXPECT_EQ(job("cycles"), 1000);
    }
}

TEST_F(ArmCounts, ScalableFlopsCountByTheVectorLength) {
    EXPECT_EQ(flops("scalable_flops_1", 1000), 1100);
    EXPECT_EQ(flops("scalable_flops_2", 1000), 2100);
    EXPECT_EQ(flops("scalable_flops_4", 1000), 4100);
}

TEST_F(ArmCounts, WithoutOneVectorLengthOnlyWorkWithoutSveHasFlops) {
    EXPECT_EQ(flops("scalable_flops_0", 0), 100);
    EXPECT_THAT(flops("scalable_flops_0", 1000), IsNull());
    EXPECT_THAT(reasons("flops"), Contains(HasSubstr("SVE")));
}

TEST_F(ArmCounts, AReferenceClockThatCountsOnlyItsTimersStepsGivesNoFrequency) {
    Json record = lone_record();
    set_core(record, "none", 0, {{"cycles", "ref_cycles"}}, {second, second, 3 * second, second / 32});
    record["core_plans"][0]["nominal_hz"] = 1e9;
    merge({record});
    EXPECT_THAT(job("core_frequency_hz"), IsNull());
}

TEST_F(ArmCounts, ARegionOfNoTickHasNoRates) {
    Json record = lone_record();
    set_core(record, "none", 0, {{"cycles", "ref_cycles"}}, {second, second, 3'000'000'000, 25'000'000});
    record["core_plans"][0]["nominal_hz"] = 25e6;
    Json& halo = record["ranks"][0]["regions"][1];
    halo[2] = 0;
    add_reading(halo, halo[1], 0, 0, {0, 0, 0, 0});
    merge({record});
    EXPECT_THAT(job("core_frequency_hz"), IsAbout(3e9));
    EXPECT_EQ(in_region({"solve", "halo"}, "time_s"), 0);
    EXPECT_THAT(in_region({"solve", "halo"}, "core_frequency_hz"), IsNull());
}

}  // namespace
}  // namespace jobmeter::merge::testing
