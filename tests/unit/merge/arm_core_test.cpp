#include <numeric>
#include <random>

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

class VectorLength : public MergeTest {
protected:
    // Its ranks have no regions, and their records assume a worth for each count of SVE.
    static Json record_of(const char* processor, unsigned worth, uint64_t fixed, uint64_t scalable,
                          const std::vector<unsigned>& ranks = {0}) {
        Json record = socket_record("n1", 0, ranks, ranks.size());
        record["machine"]["processor"] = processor;
        set_core(record, "none", 0, {{"cycles", "fixed_flops", "scalable_flops_" + std::to_string(worth)}},
                 values(fixed, scalable));
        for (Json& rank : record["ranks"]) rank.update({{"regions", Json::array()}, {"marked_ns", 0}});
        return record;
    }
    static Json values(uint64_t fixed, uint64_t scalable) { return {second, second, second, fixed, scalable}; }

    // Of 1,000 counts in all.
    static Json with_region(uint64_t counts_in_it, double seen) {
        Json record = record_of(v1, 2, 0, 1000);
        Json row{0, 1, 6 * second};
        add_reading(row, 1, 6 * second, 0, {second / 2, second / 2, second / 2, 0, counts_in_it});
        record["ranks"][0].update({{"regions", Json::array({row})}, {"marked_ns", 6 * second}, {"sve_seen", seen}});
        return record;
    }

    bool is_marked(const Json& record) {
        merge({record});
        return ::testing::Value(report["job"], Marks("flops"));
    }

    static constexpr const char *v1 = "Neoverse V1 r1p1", *a64fx = "A64FX r1p0";
};

TEST_F(VectorLength, ThatIsOnlyAssumedMarksFlopsAndWhatFollowsFromThem) {
    EXPECT_TRUE(is_marked(record_of(v1, 2, 100, 1000)));
    EXPECT_EQ(job("flops"), 2100);
    for (const char* metric : {"flops_per_s", "flops_per_byte"}) EXPECT_THAT(report["job"], Marks(metric));
    EXPECT_THAT(report["ranks"][0], Marks("flops"));
    EXPECT_THAT(report["job"], Not(Marks("cycles")));
    EXPECT_THAT(warnings("vector_length_assumed"), HasSubstr("work of 1 rank"));
}

TEST_F(VectorLength, IsNoDoubtOnACoreWithOnlyOneOrWithHardlyAnySve) {
    for (const Json& record : {record_of("Neoverse V2 r0p0", 1, 0, 1000), record_of("Cobalt 100 r0p0", 1, 0, 1000),
                               record_of(v1, 2, 1000, 0), record_of(v1, 2, 100'000, 100)}) {
        EXPECT_FALSE(is_marked(record));
        EXPECT_EQ(warnings("vector_length_assumed"), "");
    }
}

TEST_F(VectorLength, MayBeLongerThanThatOfTheStart) {
    EXPECT_TRUE(is_marked(record_of(v1, 1, 100, 1000)));
    EXPECT_TRUE(is_marked(record_of(a64fx, 1, 1000, 50)));
}

TEST_F(VectorLength, MarksExactlyThoseFlopsThatAnotherWouldChangeByATenth) {
    std::mt19937 random(15);
    for (int round = 0; round < 20; ++round) {
        const unsigned worth = 1U << random() % 3;
        const uint64_t fixed = random() % 10'000, scalable = 1 + random() % 1000;
        const double seen = static_cast<double>(random() % 5) / 4;
        Json record = record_of(a64fx, worth, fixed, scalable);
        record["ranks"][0]["sve_seen"] = seen;
        const bool marked = is_marked(record);
        bool may_be_off = false;
        for (const double true_worth : {1, 2, 4}) {
            const double truth =
                static_cast<double>(fixed) + static_cast<double>(scalable) * (seen * worth + (1 - seen) * true_worth);
            may_be_off |= std::abs(job("flops").get<double>() - truth) > 0.1 * truth;
        }
        EXPECT_EQ(marked, may_be_off) << round;
        EXPECT_TRUE(!marked || !warnings("vector_length_assumed").empty()) << round;
    }
}

TEST_F(VectorLength, ThatTheMarkersSawHoldsOnlyForWhatTheyWatched) {
    EXPECT_FALSE(is_marked(with_region(500, 1)));
    EXPECT_THAT(report["job"]["exclusive_estimated"], Not(Contains("flops")));
    EXPECT_EQ(warnings("vector_length_assumed"), "");

    EXPECT_TRUE(is_marked(with_region(500, 0.5)));
    EXPECT_THAT(region({"solve"}), Not(Marks("flops")));

    EXPECT_FALSE(is_marked(with_region(950, 0.95)));
    EXPECT_THAT(report["job"]["exclusive_estimated"], Contains("flops"));
    EXPECT_NE(warnings("vector_length_assumed"), "");
}

TEST_F(VectorLength, OfThreadsThatNoMarkerSawIsInDoubtInRegionsToo) {
    Json record = with_region(500, 1);
    record["ranks"][0]["sve_of_others"] = true;
    EXPECT_TRUE(is_marked(record));
    EXPECT_THAT(region({"solve"}), Marks("flops"));
}

TEST_F(VectorLength, OfOneRankInTwentyMattersIfThatRankDoesTheWork) {
    std::vector<unsigned> ranks(20);
    std::iota(ranks.begin(), ranks.end(), 0);
    Json record = record_of(v1, 2, 100, 0, ranks);
    record["ranks"][7]["core"] = values(0, 50);
    EXPECT_FALSE(is_marked(record));
    record["ranks"][7]["core"] = values(0, 5000);
    EXPECT_TRUE(is_marked(record));
}

TEST_F(VectorLength, OfAScriptMarksItsStepAndTheJobHoweverLittleCpuTimeItTook) {
    Json script = record_of(v1, 2, 0, 1000), launch = record_of(v1, 2, 100, 0);
    script["worlds"] = Json::parse(R"([{"id": "outer", "size": 1, "launcher": "none", "provisional": true}])");
    script["ranks"][0].update({{"provisional", true}, {"cpu_ns", second / 100}});
    launch.update({{"id", "b2"}, {"start_ns", 15 * second}});
    launch["ranks"][0]["start_ns"] = 15 * second;
    merge({script, launch});
    ASSERT_EQ(report["steps"].size(), 2);
    EXPECT_THAT(report["steps"][0], Marks("flops"));
    EXPECT_THAT(report["steps"][1], Not(Marks("flops")));
    EXPECT_THAT(report["job"], Marks("flops"));
    EXPECT_THAT(warnings("vector_length_assumed"), HasSubstr("work of the script"));
}

}  // namespace
}  // namespace jobmeter::merge::testing
