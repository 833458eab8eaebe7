// A socket with Grace's power meters on simulated timelines, from the agent's polls to the report's model.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "merge/model/model.hpp"
#include "tests/unit/merge/timeline.hpp"

namespace jobmeter::merge::testing {
namespace {

struct MeterScore {
    void add(const Model& model, const Region& region, double truth) {
        const auto metric = std::ranges::find(model.metrics, main_energy, &Metric::quantity) - model.metrics.begin();
        const Figure found = region.inclusive[main_energy];
        const Figure error = region.inclusive_errors.of(model.metrics, model.run.quantities, region.inclusive)[metric];
        const double off = std::abs(found.value() - truth);
        ++figures;
        within_their_error += off <= error.value();
        unmarked += !found.estimated();
        if (!found.estimated()) worst_unmarked = std::max(worst_unmarked, off / truth);
    }

    void add_run(const Plan& plan, unsigned seed) {
        const Timeline timeline = simulate(plan, seed);
        Workers workers;
        const Model model = build_model(take_stock({.records = {timeline.record}}), workers);
        for (size_t i = 1; i < model.regions.size(); ++i) {
            const RecordRegion& node = model.tree.regions[i];
            const auto own = std::ranges::find(timeline.record.regions, node.name, &RecordRegion::name);
            add(model, model.regions[i],
                node.library ? timeline.truth_of_functions.at({0, node.name[1] - '0'})[0]
                             : timeline.truth[0][own - timeline.record.regions.begin()]);
        }
    }

    int figures = 0, within_their_error = 0, unmarked = 0;
    double worst_unmarked = 0;
};

// Three regions or functions of any powers in turn. A third of the jobs keep step with the meter, and in another third
// the ranks drift apart. Half of the meters move only at every second window.
Plan plan_of_metered_loop(double windows, unsigned seed, bool as_functions) {
    std::mt19937 random(seed);
    Plan plan{.parents = std::vector<unsigned>(as_functions ? 1 : 4),
              .cores = Cores::uncounted,
              .functions = as_functions ? 3U : 0U,
              .meter_period_s = seed % 2 ? 0.1 : 0.05};
    std::array<Stretch, 3> loop{};
    for (unsigned step = 0; step < loop.size(); ++step) {
        const double seconds = 0.05 * windows * (seed % 3 == 0 ? 1 : between(random, 0.5, 1.5));
        loop[step] = {as_functions ? 0 : step + 1, {between(random, 0, 100), 5, 1e9}, seconds, false, step + 1};
    }
    while (plan.ranks.size() < 2) {
        std::vector<Stretch>& rank = plan.ranks.emplace_back(1, Stretch{0, {}, 0.01});
        while (rank.back().until < 2.5) {
            for (Stretch stretch : loop) {
                stretch.until = rank.back().until + stretch.until * (seed % 3 == 1 ? between(random, 0.8, 1.2) : 1);
                rank.push_back(stretch);
            }
        }
    }
    return plan;
}

TEST(PowerMeter, EnergyIsRightOrMarkedForVisitsOfAnyLengthAndLongOnesAreUsable) {
    const unsigned seeds = std::getenv("SHAPE_SEEDS") ? std::stoul(std::getenv("SHAPE_SEEDS")) : 3;
    for (const bool as_functions : {false, true}) {
        for (const double windows : {0.2, 1.0, 4.0, 20.0, 80.0}) {
            MeterScore score;
            for (unsigned seed = 0; seed < seeds; ++seed)
                score.add_run(plan_of_metered_loop(windows, seed, as_functions), seed);
            const std::string name = fmt::format("{}_of_{}_windows", as_functions ? "functions" : "regions", windows);
            RecordProperty(
                name, fmt::format("{} figures, {} within their error, {} not marked, worst of those {:.1f}%",
                                  score.figures, score.within_their_error, score.unmarked, 100 * score.worst_unmarked));
            EXPECT_EQ(score.figures, 3 * seeds) << name;
            EXPECT_LT(score.worst_unmarked, 0.1) << name;
            EXPECT_GE(score.within_their_error, 0.95 * score.figures) << name;
            EXPECT_GE(score.unmarked, windows == 80 ? score.figures / 3 : 0) << name;
        }
    }
}

TEST(PowerMeter, ARegionOf10MsIsMarkedWhetherOrNotTheMeterShowsIt) {
    for (const double watts : {50.0, 250.0}) {
        for (unsigned seed = 0; seed < 4; ++seed) {
            const Activity steady{50, 5, 1e9};
            const Plan plan{.parents = {0, 0, 0},
                            .ranks = {{{1, steady, 2}, {2, {watts, 5, 1e9}, 2.01}, {1, steady, 8}}},
                            .meter_period_s = 0.05};
            Workers workers;
            const Model model = build_model(take_stock({.records = {simulate(plan, seed).record}}), workers);
            for (size_t i = 1; i < model.regions.size(); ++i)
                EXPECT_EQ(model.regions[i].inclusive[main_energy].estimated(), model.tree.regions[i].name == "2");
        }
    }
}

TEST(PowerMeter, TheJobsTotalIsMeasuredThoughItsDramIsAnEstimateUnlessTheJobIsShort) {
    for (const double seconds : {0.7, 6.0}) {
        const Plan plan{.parents = {0, 0}, .ranks = {{{1, {60, 18, 1e9}, seconds}}}, .meter_period_s = 0.05};
        Workers workers;
        const Model model = build_model(take_stock({.records = {simulate(plan, 1).record}}), workers);
        for (const Region& region : model.regions) {
            const Figure total = region.inclusive[Quantity::total_energy];
            EXPECT_NEAR(total.value(), 100 * seconds, 8);
            EXPECT_EQ(total.estimated(), seconds < 1);
            EXPECT_TRUE(region.inclusive[Quantity::dram_energy].estimated());
        }
    }
}

}  // namespace
}  // namespace jobmeter::merge::testing
