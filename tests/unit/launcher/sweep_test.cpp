// Which runs a sweep plans.
#include <gmock/gmock.h>

#include "common/os/error.hpp"
#include "launcher/commands/sweep/plan.hpp"

namespace jobmeter {
namespace {

const Control *const uncore_control = find_control("uncore-frequency"), *const cap_control = find_control("power-cap");

SweepPlan plan_of(const SweepRequest& request, Command command = {"app"}) {
    return {request, {.command = std::move(command)}};
}

std::vector<std::string> names_in(const SweepPlan& plan) {
    std::vector<std::string> names;
    for (const Combination& combination : plan.combinations()) names.push_back(combination.name);
    return names;
}

TEST(SweepPlan, HasAllCombinationsWithEachControlsDefault) {
    const SweepPlan plan = plan_of({{{uncore_control, "1800 MHz"}, {cap_control, "150W"}}, {"np=1,2"}});
    EXPECT_THAT(names_in(plan),
                testing::ElementsAre("np=1", "np=1,power-cap=150W", "np=1,1.8GHz", "np=1,1.8GHz,power-cap=150W", "np=2",
                                     "np=2,power-cap=150W", "np=2,1.8GHz", "np=2,1.8GHz,power-cap=150W"));
    const Combination& capped = plan.combinations()[5];
    EXPECT_EQ(capped.labels, (record::Labels{{"np", "2"}, {"power-cap", "150W"}, {"uncore-frequency", "default"}}));
    EXPECT_EQ(capped.held, (HeldRanges{{cap_control, {150, 150}}}));
    EXPECT_EQ(capped.baseline, 4);
    EXPECT_THAT(names_in(plan_of({{{uncore_control, "2GHz"}}})), testing::ElementsAre("default", "2.0GHz"));
    EXPECT_THAT(names_in(plan_of({})), testing::ElementsAre("default"));
}

TEST(SweepPlan, GivesAnyValuesFoldersOfTheirOwn) {
    const std::string long_value(300, 'x');
    const std::vector<std::string> names = names_in(
        plan_of({.varied = {"v=a/b,a_b,a b,..,,a_b,.unfinished-1", "v=" + long_value + "1," + long_value + "2"}}));
    EXPECT_EQ(std::set(names.begin(), names.end()).size(), 8);
    EXPECT_THAT(names, testing::Each(testing::MatchesRegex("v=[-A-Za-z0-9_.]{0,24}")));
    EXPECT_THAT(names, testing::Each(testing::Not(testing::HasSubstr(".unfinished-"))));
}

TEST(SweepPlan, TakesABoundOnTheSlowdownOnlyWhereItGivesAdvice) {
    EXPECT_THROW(plan_of({.varied = {"np=1,2"}, .has_bound = true}), Error);
    EXPECT_NO_THROW(plan_of({.varied = {"np=1,2"}, .terms = {{{"np", "2"}}}, .has_bound = true}));
    EXPECT_NO_THROW(plan_of({.series = {{cap_control, "150W"}}, .has_bound = true}));
}

TEST(SweepPlan, RefusesWhatWouldWasteTheRuns) {
    for (const char* text : {"np", "np=", "power-cap=100W"}) EXPECT_THROW(plan_of({.varied = {text}}), Error) << text;
    EXPECT_THROW(plan_of({.varied = {"np=1"}}, {"app", "{NP}"}), Error);
    EXPECT_THROW(plan_of({.varied = {"np=1"}, .terms = {{{"np", "2"}}}}), Error);
    EXPECT_THROW(plan_of({{{cap_control, "1W:4000W:1W"}}, {}, 1000}), Error);
    EXPECT_THROW(SweepPlan({.varied = {"np=1"}}, {.settings = {.labels = {{"np", "1"}}}}), Error);
}

TEST(SweepCommand, GetsEachValueOnceAndKeepsItsOwnBraces) {
    EXPECT_THAT(fill_in({"{a}{b}x{a}", "${a} {print} {{b}} {a"}, {{"a", "{b}"}, {"b", "2"}}),
                testing::ElementsAre("{b}2x{b}", "${a} {print} {2} {a"));
    EXPECT_THAT(plan_of({.varied = {"a=1", "b=1"}}, {"{a}", "${b}"}).variables(), testing::ElementsAre("b"));
}

TEST(SweepPlan, RunsEveryCombinationOnceInEachRoundAndAControlFirst) {
    const SweepPlan plan = plan_of({{{uncore_control, "1.2GHz,2GHz"}, {cap_control, "150W"}}});
    for (unsigned seed = 0; seed < 20; ++seed) {
        std::mt19937 random(seed);
        const std::vector<PlannedRun> runs = plan.runs_left(std::vector<std::set<unsigned>>(6), random);
        std::set<std::pair<size_t, unsigned>> distinct;
        for (size_t place = 0; place < runs.size(); ++place) {
            EXPECT_EQ(runs[place].number, 1 + place / 6);
            distinct.emplace(runs[place].combination, runs[place].number);
        }
        EXPECT_EQ(distinct.size(), 18);
        EXPECT_EQ(plan.combinations()[runs[0].combination].held.size(), 2);
    }
}

TEST(SweepPlan, RunsTheDefaultAgainBesideAddedValuesButNotAfterAnInterruption) {
    const auto numbers_of_default = [](const std::vector<std::set<unsigned>>& finished) {
        std::mt19937 random(1);
        std::vector<unsigned> numbers;
        for (const PlannedRun& run : plan_of({{{uncore_control, "1.2GHz,2GHz"}}}).runs_left(finished, random)) {
            if (run.combination == 0) numbers.push_back(run.number);
        }
        return numbers;
    };
    EXPECT_THAT(numbers_of_default({{1, 2, 3}, {1, 2, 3}, {}}), testing::ElementsAre(4, 5, 6));
    EXPECT_THAT(numbers_of_default({{1, 2, 3, 4}, {1, 2, 3}, {1}}), testing::ElementsAre(5, 6));
    EXPECT_THAT(numbers_of_default({{1, 2}, {1}, {1}}), testing::ElementsAre(3));
    EXPECT_THAT(numbers_of_default({{1, 2, 3}, {1, 2, 3}, {1, 2, 3}}), testing::IsEmpty());
}

}  // namespace
}  // namespace jobmeter
