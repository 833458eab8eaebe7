#include <fmt/format.h>
#include <gtest/gtest.h>

#include <numeric>

#include "merge/model/split.hpp"
#include "merge/model/tally.hpp"
#include "tests/unit/merge/timeline.hpp"

namespace jobmeter::merge::testing {
namespace {

struct Score {
    size_t figures = 0, unmarked = 0, unmarked_and_right = 0;
    double worst_unmarked = 0, worst = 0;  // the second against the largest region

    void add(double found, double error, double truth, double largest) {
        Tally tally;
        tally.add_with_error(Figure::real(found), error);
        ++figures;
        worst = std::max(worst, std::abs(found - truth) / largest);
        if (tally.total(nullptr).estimated()) return;
        ++unmarked;
        unmarked_and_right += std::abs(found / truth - 1) <= 0.1;
        worst_unmarked = std::max(worst_unmarked, std::abs(found / truth - 1));
    }
};

// Of the regions' inclusive figures. A single test with --gtest_output=json shows the scores.
struct Scores {
    Score energy, bytes;
};

Scores score(const Workload& workload, unsigned seeds) {
    Scores scores;
    for (unsigned seed = 1; seed <= seeds; ++seed) {
        const Timeline timeline = simulate(workload, seed);
        Splitter splitter{timeline.record};
        for (size_t i = 0; i < Timeline::counters.size(); ++i) {
            const Quantity quantity = Timeline::counters[i];
            const Counter& counter = *timeline.record.counter(kind_of(quantity).name);
            const Division division = splitter.divide(counter);
            EXPECT_GE(std::ranges::min(division.fractions), 0);
            const std::vector found = with_nested(timeline.record, division.fractions);
            const std::vector truth = with_nested(timeline.record, timeline.truth[i]);
            EXPECT_NEAR(found[0], 1, 1e-12);
            const double total = to_double(counter.count), largest = std::ranges::max(timeline.truth[i]);
            for (size_t region = 1; region < truth.size(); ++region) {
                if (truth[region] < 1) continue;
                (i ? scores.bytes : scores.energy)
                    .add(found[region] * total, division.inclusive_errors[region] * total, truth[region], largest);
            }
        }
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
    {"side_by_side_in_a_ring", {.regions = 5, .side_by_side = true}, {50, 0}},
    {"strong_drift", {.region_ms = 10, .drift = 0.8}, {0, 25}},
    {"one_off_regions_of_100ms", {.regions = 30, .region_ms = 100, .seconds = 0.2}, {100, 100}},
    {"one_off_regions_of_15ms", {.regions = 50, .region_ms = 15, .seconds = 0.2}, {35, 90}},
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
            RecordProperty(
                name, fmt::format("{} figures, {} not marked, {} of those right; worst {:.1f}%, of all {:.1f}%",
                                  each->figures, each->unmarked, each->unmarked_and_right, 100 * each->worst_unmarked,
                                  100 * each->worst));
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

TEST(Fit, RegionsAlwaysSideBySideAreMarked) {
    const Scores scores = score({.regions = 2, .side_by_side = true}, 4);
    EXPECT_EQ(scores.energy.unmarked + scores.bytes.unmarked, 0);
}

TEST(Fit, AParentIsNotMarkedForChildrenThatCannotBeToldApart) {
    const Scores scores = score({.region_ms = 0.2, .seconds = 1, .under_one_parent = true}, 1);
    EXPECT_EQ(scores.energy.unmarked, 1);
    EXPECT_LT(scores.energy.worst_unmarked, 0.01);
}

}  // namespace
}  // namespace jobmeter::merge::testing
