#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>

#include "agent/sampling/kinds.hpp"
#include "merge/model/split.hpp"
#include "merge/model/tally.hpp"
#include "tests/unit/merge/shapes.hpp"

namespace jobmeter::merge::testing {
namespace {

struct Score {
    size_t figures = 0, unmarked = 0, unmarked_and_right = 0, within_their_error = 0;
    double worst_unmarked = 0, worst = 0;  // the second against the largest region
    double weight = 0, usable_weight = 0;  // of all figures, and of those that are right and not marked

    void add(double found, double error, double truth, double largest, double share) {
        Tally tally;
        tally.add_with_error(Figure::real(found), error);
        ++figures;
        weight += share;
        within_their_error += std::abs(found - truth) <= error;
        worst = std::max(worst, std::abs(found - truth) / largest);
        if (tally.total(nullptr).estimated()) return;
        ++unmarked;
        const bool is_right = std::abs(found / truth - 1) <= 0.1;
        unmarked_and_right += is_right;
        usable_weight += is_right ? share : 0;
        worst_unmarked = std::max(worst_unmarked, std::abs(found / truth - 1));
    }

    double usable() const { return usable_weight / weight; }
    double covered() const { return static_cast<double>(within_their_error) / static_cast<double>(figures); }
    std::string text() const {
        return fmt::format(
            "{} figures, {} not marked, {} of those wrong; {:.0f}% usable; {:.0f}% within their error; "
            "worst {:.1f}%, of all {:.1f}%",
            figures, unmarked, unmarked - unmarked_and_right, 100 * usable(), 100 * covered(), 100 * worst_unmarked,
            100 * worst);
    }
};

// Of the regions' inclusive figures. A single test with --gtest_output=json shows the scores.
struct Scores {
    Score energy, bytes, all;

    // Leaves out the figures that are less than `least_share` of all regions' amount.
    void add(const Timeline& timeline, double least_share) {
        Splitter splitter{timeline.record};
        for (size_t i = 0; i < Timeline::counters.size(); ++i) {
            const Quantity quantity = Timeline::counters[i];
            const Counter& counter = *timeline.record.counter(kind_of(quantity).name);
            const Division division = splitter.divide(counter);
            EXPECT_GE(std::ranges::min(division.fractions), 0);
            const std::vector found = with_nested(timeline.record, division.fractions);
            const std::vector truth = with_nested(timeline.record, timeline.truth[i]);
            EXPECT_NEAR(found[0], 1, 1e-12);
            const double total = to_double(counter.count) * counter.scale,
                         largest = std::ranges::max(timeline.truth[i]);
            const double marked = truth[0] - timeline.truth[i][0];
            for (size_t region = 1; region < truth.size(); ++region) {
                const double value = found[region] * total, error = division.inclusive_errors[region] * total;
                if (truth[region] == 0 || std::max(truth[region], value) < least_share * marked) continue;
                all.add(value, error, truth[region], largest, truth[region] / marked);
                if (quantity == Quantity::dram_energy) continue;
                (i ? bytes : energy).add(value, error, truth[region], largest, truth[region] / marked);
            }
        }
    }
};

Scores score(const Workload& workload, unsigned seeds, Cores cores = Cores::counted) {
    Scores scores;
    for (unsigned seed = 1; seed <= seeds; ++seed) {
        Plan plan = plan_of(workload, seed);
        plan.cores = cores;
        scores.add(simulate(plan, seed), 0);
    }
    return scores;
}

struct Scenario {
    const char* name;
    Workload workload;
    // Marking a figure is always safe, so at least so many in a hundred must go unmarked.
    struct {
        size_t energy = 0, bytes = 0;
    } least_unmarked;
    unsigned seeds = 8;
};

const Scenario scenarios[] = {
    {"in_step_500ms", {.region_ms = 500}, {100, 100}},
    {"in_step_50ms", {.saturates = true}, {100, 100}},
    {"in_step_5ms", {.region_ms = 5}, {70, 60}},
    {"in_step_2ms", {.region_ms = 2}},
    {"below_the_energy_step", {.region_ms = 0.5, .seconds = 1}},
    {"imbalance_200ms", {.region_ms = 200, .imbalance = 0.5}, {100, 50}},
    {"imbalance_20ms", {.region_ms = 20, .imbalance = 0.5}, {70, 40}},
    {"saturated_and_slightly_unbalanced", {.imbalance = 0.15, .saturates = true}, {60, 50}},
    {"saturated_and_unbalanced", {.region_ms = 200, .imbalance = 0.5, .saturates = true}, {100, 50}},
    {"side_by_side", {.regions = 2, .side_by_side = true}},
    {"side_by_side_in_a_ring", {.regions = 5, .side_by_side = true}},
    {"strong_drift", {.region_ms = 10, .drift = 0.8}, {0, 25}},
    {"one_off_regions_of_100ms", {.regions = 30, .region_ms = 100, .seconds = 0.2}, {100, 100}},
    {"one_off_regions_of_15ms", {.regions = 50, .region_ms = 15, .seconds = 0.2}, {35, 85}},
    {"thousands_of_long_regions", {.regions = 1000, .region_ms = 30, .seconds = 40}, {}, 1},
    {"thousands_of_short_regions", {.regions = 3000, .region_ms = 0.1, .under_one_parent = true}, {}, 1},
    {"hundreds_in_any_order", {.regions = 800, .region_ms = 3, .seconds = 15, .shuffled = true}, {}, 1},
};

TEST(Fit, NineteenInTwentyFiguresThatAreNotMarkedAreWithinTenPercent) {
    for (const Scenario& scenario : scenarios) {
        const Scores scores = score(scenario.workload, scenario.seeds);
        for (const Score* each : {&scores.energy, &scores.bytes}) {
            const std::string name = fmt::format("{}_{}", scenario.name, each == &scores.energy ? "energy" : "bytes");
            EXPECT_GE(20 * each->unmarked_and_right, 19 * each->unmarked) << name;
            const auto [of_energy, of_bytes] = scenario.least_unmarked;
            EXPECT_GE(100 * each->unmarked, (each == &scores.energy ? of_energy : of_bytes) * each->figures) << name;
            RecordProperty(name, each->text());
        }
    }
}

TEST(Fit, RegionsOf50msInStepAreWithinTwoPercentAndNotMarked) {
    const Scores scores = score({.regions = 2}, 8);
    for (const Score& each : {scores.energy, scores.bytes}) {
        EXPECT_EQ(each.unmarked, each.figures);
        EXPECT_LT(each.worst, 0.02);
    }
}

TEST(Fit, RegionsOf5msAreWithinTenPercent) {
    const Scores scores = score({.regions = 2, .region_ms = 5}, 8);
    EXPECT_LT(scores.energy.worst, 0.1);
    EXPECT_LT(scores.bytes.worst, 0.1);
}

TEST(Fit, ASteadyCounterHasNoPeakHoweverLateItIsRead) {
    constexpr Activity steady{30, 5, 4e9};
    const Timeline timeline = simulate({.parents = {0, 0}, .ranks = {{{1, steady, 2}}}, .held_up_s = 3e-3}, 1);
    const Counter& bytes = *timeline.record.counter("memory_read");
    EXPECT_NEAR(bytes.peak_per_s * bytes.scale, steady.bytes_per_s, 0.02 * steady.bytes_per_s);
    EXPECT_NEAR(sum_of(bytes.shares), to_double(bytes.count), 0.005 * to_double(bytes.count));
    EXPECT_NEAR(to_seconds(bytes.offset_ns), 1.5e-3, 0.5e-3);  // from the middle of a read of 3 ms
}

TEST(Fit, ARegionThatPassesWhileTheAgentIsHeldUpAmongItsReadsIsRightOrMarked) {
    constexpr Activity heavy{200, 20, 4e9, {{3e9, 3e9, 0, 1e7}}}, light{50, 5, 1e9, {{3e9, 1e9, 0, 2e6}}};
    const Plan plan{.parents = {0, 0, 0, 0},
                    .ranks = {{{1, heavy, 0.1}, {2, heavy, 0.15}, {3, light, 0.3}}},
                    .stalls_at = 0.095,
                    .stall_s = 0.05};
    Scores scores;
    for (unsigned seed = 1; seed <= 8; ++seed) scores.add(simulate(plan, seed), 0);
    EXPECT_GT(scores.energy.worst, 0.1);
    EXPECT_EQ(scores.all.unmarked_and_right, scores.all.unmarked) << scores.all.text();
}

TEST(Fit, RegionsAlwaysSideBySideAreMarked) {
    const Scores scores = score({.regions = 2, .side_by_side = true}, 4, Cores::without_misses);
    EXPECT_EQ(scores.energy.unmarked + scores.bytes.unmarked, 0);
}

TEST(Fit, AParentIsNotMarkedForChildrenThatCannotBeToldApart) {
    const Scores scores = score({.region_ms = 0.2, .seconds = 1, .under_one_parent = true}, 1);
    EXPECT_EQ(scores.energy.unmarked, 1);
    EXPECT_LT(scores.energy.worst_unmarked, 0.01);
}

struct NamedShape {
    const char* name;
    Shape shape;
    double least_usable;  // with all core counters
};

const NamedShape shapes[] = {
    {"alike", Shape::alike, 0.9},
    {"saturated", Shape::saturated, 0.9},
    {"saturated_by_two_regions", Shape::saturated_by_two_regions, 0.75},
    {"saturated_while_half_wait", Shape::saturated_while_half_wait, 0.9},
    {"unmarked_wait", Shape::unmarked_wait, 0.9},
    {"ranks_differ", Shape::ranks_differ, 0.75},
    {"calls_differ", Shape::calls_differ, 0.75},
    {"some_ranks_mark", Shape::some_ranks_mark, 0.4},
    {"serial_part", Shape::serial_part, 0.8},
    {"coupled", Shape::coupled, 0.4},
    {"ranks_on_a_slope", Shape::ranks_on_a_slope, 0.8},
    {"calls_on_a_slope", Shape::calls_on_a_slope, 0.9},
    {"phases_in_a_visit", Shape::phases_in_a_visit, 0.9},
    {"work_in_the_parent", Shape::work_in_the_parent, 0.5},
    {"beside_another_job", Shape::beside_another_job, 0.8},
    {"output_by_the_kernel", Shape::output_by_the_kernel, 0.5},
};

struct Conditions {
    Cores cores = Cores::counted;
    bool noisy = false;
    double read_s = Plan{}.read_s, held_up_s = 0;

    Timeline simulate_job(Shape shape, unsigned seed) const {
        Plan plan = plan_of(shape, seed, noisy);
        plan.cores = cores;
        plan.read_s = read_s;
        plan.held_up_s = held_up_s;
        return simulate(plan, seed);
    }
};

constexpr Conditions slow_reads{.noisy = true, .read_s = 1e-4};

// No figure may be wrong and not marked. SHAPE_SEEDS in the environment asks for more jobs of each shape.
void expect_honest_errors(const Conditions& conditions, double least_usable, bool of_each_shape = false) {
    const char* const asked = std::getenv("SHAPE_SEEDS");
    const unsigned seeds = asked ? std::stoul(asked) : 2;
    Scores of_all;
    for (const auto& [name, shape, least_of_shape] : shapes) {
        Scores scores;
        for (unsigned seed = 1; seed <= seeds; ++seed) {
            const Timeline timeline = conditions.simulate_job(shape, seed);
            for (Scores* each : {&scores, &of_all}) each->add(timeline, 0.02);
        }
        ::testing::Test::RecordProperty(name, scores.all.text());
        EXPECT_EQ(scores.all.unmarked_and_right, scores.all.unmarked) << name;
        EXPECT_GE(scores.all.usable(), of_each_shape ? least_of_shape : 0) << name;
    }
    ::testing::Test::RecordProperty("all", of_all.all.text());
    EXPECT_GE(of_all.all.covered(), 0.95);
    EXPECT_GE(of_all.all.usable(), least_usable);
}

TEST(Shapes, AreRightWithAllCoreCounters) { expect_honest_errors({}, 0.85, true); }
TEST(Shapes, AreRightWhereNoTwoVisitsAreAlike) { expect_honest_errors({.noisy = true}, 0.75); }
TEST(Shapes, AreRightOrMarkedWhereReadsAreSlow) { expect_honest_errors(slow_reads, 0.45); }
TEST(Shapes, AreRightWhereTheAgentIsHeldUpAmongItsReads) { expect_honest_errors({.held_up_s = 2e-3}, 0.8); }
TEST(Shapes, AreRightOrMarkedWithoutCacheMisses) { expect_honest_errors({Cores::without_misses}, 0.7); }
TEST(Shapes, AreRightOrMarkedWithoutCoreCounters) { expect_honest_errors({Cores::uncounted}, 0.1); }

// Half of a region is of its unknown kind, whose mixing with the region's own kinds and with others' cancels.
TEST(Shapes, AreMarkedWhereTwoDoubtsWouldCancel) {
    const std::pair<Shape, unsigned> jobs[] = {
        {Shape::saturated, 19}, {Shape::saturated, 111}, {Shape::ranks_differ, 99}, {Shape::calls_differ, 52}};
    for (const auto& [shape, seed] : jobs) {
        Scores scores;
        scores.add(slow_reads.simulate_job(shape, seed), 0.02);
        EXPECT_GT(scores.all.worst, 0.04) << "the job no longer has a wrong figure";
        EXPECT_EQ(scores.all.unmarked_and_right, scores.all.unmarked) << seed << ": " << scores.all.text();
    }
}

TEST(Shapes, OfCoupledCodesAreMostlyUsable) {
    Scores scores;
    for (unsigned seed = 1; seed <= 16; ++seed) scores.add(Conditions{}.simulate_job(Shape::coupled, seed), 0.02);
    RecordProperty("all", scores.all.text());
    EXPECT_EQ(scores.all.unmarked_and_right, scores.all.unmarked);
    EXPECT_GE(scores.all.usable(), 0.78) << scores.all.text();
}

TEST(Shapes, WhereAForkedChildWorksBesideItsParentHoldTheTruthInTheirIntervals) {
    Scores scores;
    for (unsigned seed = 0; seed < 16; ++seed) scores.add(simulate(plan_with_children(seed), seed), 0.02);
    RecordProperty("all", scores.all.text());
    EXPECT_EQ(scores.all.unmarked_and_right, scores.all.unmarked);
    EXPECT_GE(scores.all.covered(), 0.95) << scores.all.text();
}

TEST(Kinds, FoundedOnAnImpureMeasurementComeToThePaceOfTheirVisits) {
    const Pace pure{{3e9, 3e9, 3e9, 1e7}}, other{{3e9, 1e9, 0, 1e7}};
    Kinds kinds;
    Kinds::Visits visits;
    kinds.measured(0, first_region_column, visits, blend(pure, other, 0.1), 0.01, 0, false);
    for (int probe = 0; probe < 20; ++probe) kinds.measured(0, first_region_column, visits, pure, 0.01, 0, false);
    ASSERT_EQ(kinds.all().size(), 2);  // with the unknown one
    EXPECT_LT(distance(*kinds.all().back().pace, pure), 0.01);
}

TEST(Kinds, IncludeAnUnmarkedPaceThatABlendOfImpureOnesWouldPassFor) {
    const Pace pure{{3e9, 3e9, 3e9, 1e7}}, before{{3e9, 9e9, 3e9, 1e7}}, after{{3e9, 0, 3e9, 1e7}};
    Kinds kinds;
    Kinds::Visits visits;
    for (const Pace& pace : {blend(pure, before, 0.2), blend(pure, after, 0.2), pure, pure, pure})
        kinds.measured(0, outside_column, visits, pace, 0.01, 0, false);
    ASSERT_EQ(kinds.all().size(), 4);  // with the unknown one
    EXPECT_LT(distance(*kinds.all().back().pace, pure), 0.001);
}

TEST(Kinds, ThatDoNotFitTheirRecordAreDamage) {
    const Record whole = simulate(plan_of(Shape::some_ranks_mark, 1, false), 1).record;
    const auto kinds = static_cast<unsigned>(whole.split.kinds->columns.size());
    const std::function<void(Record&)> faults[] = {
        [](Record& record) { record.split.kinds->columns.back() = record.split.seconds.size(); },
        [](Record& record) { record.split.kinds->seconds.pop_back(); },
        [](Record& record) { record.split.kinds->own.pop_back(); },
        [](Record& record) { record.split.kinds->doubt.pop_back(); },
        [&](Record& record) { record.split.kinds->mixed.back().second = kinds; },
        [&](Record& record) { record.split.kinds->alike.at(0).second = kinds; },
        [](Record& record) { record.counters.at("package_energy").kind_shares.clear(); },
        [](Record& record) { record.counters.at("memory_read").by_misses.push_back(0); },
        [](Record& record) { record.counters.at("memory_read").error_by_misses.clear(); }};
    EXPECT_NO_THROW(record::parse_record(text_of(whole)));
    for (const auto& fault : faults) {
        Record record = whole;
        fault(record);
        EXPECT_THROW(record::parse_record(text_of(record)), Damage) << &fault - faults;
    }
}

// Two kinds take turns below the peak, and then saturate the socket together.
TEST(MissShares, FitWhatAMissMovesInEachKind) {
    MissShares shares;
    shares.set_usual(std::vector{100.0});
    const MissShares::Part prefetched{0, 0, 0.01, 1e4}, gathered{1, 1, 0.01, 1e4};
    for (const double step : {0.0, 8e6}) shares.look_at(0.01, std::vector{step});
    for (int turn = 0; turn < 20; ++turn) {
        for (int repeat = 0; repeat < 2; ++repeat) shares.add({prefetched}, 0.01, {3e6});
        for (int repeat = 0; repeat < 2; ++repeat) shares.add({gathered}, 0.01, {1e6});
        shares.add({{0, 0, 0.005, 4e4}, {1, 1, 0.005, 4e4}}, 0.01, {8e6});
    }
    shares.share_all();
    for (const auto& [column, truth] : {std::pair{0, 20 * (2 * 3e6 + 6e6)}, {1, 20 * (2 * 1e6 + 2e6)}}) {
        const MissShares::Share share = shares.of_counter(0)[column];
        EXPECT_NEAR(share.amount, truth, 0.01 * truth);
        EXPECT_GT(share.error, 0);
        EXPECT_LT(share.error, 0.1 * 20 * 8e6);
    }
}

}  // namespace
}  // namespace jobmeter::merge::testing
