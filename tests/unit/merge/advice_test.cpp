// Which setting a study advises. The figures with names are measurements: see tests/vnode/data/responses.json.
#include <random>

#include "tests/unit/merge/study_fixture.hpp"

namespace jobmeter::merge::study {
namespace {

const std::string uncore_key = "uncore-frequency", core_key = "core-frequency";

struct Measurement {
    std::string core, uncore;
    double seconds, watts;
};
using Measurements = std::vector<Measurement>;

// Three rounds, a minute a run, that scatter by 0.1%.
std::vector<SavedReport> rounds_of(const Measurements& table) {
    std::vector<SavedReport> runs;
    for (const double noise : {0.999, 1.0, 1.001}) {
        for (const auto& [core, uncore, seconds, watts] : table) {
            Labels labels{{core_key, core}, {uncore_key, uncore}};
            std::erase_if(labels, [](const auto& label) { return label.second.empty(); });
            runs.push_back(made_up_run(labels, noise * seconds, noise * seconds * watts));
            runs.back().started_s = 60 * std::ssize(runs);
        }
    }
    return runs;
}

// For the job, and for its region. The first run is of the baseline.
std::vector<std::string> advice_from(const std::vector<SavedReport>& runs, double bound = 0.05, double rest_w = 0) {
    const Study study = study_of(runs, {runs.front().labels, bound, rest_w});
    return {study.subjects[0].advice.at(0).text, study.subjects[1].advice.at(0).text};
}

std::string advice_for(const Measurements& table, double bound = 0.05, double rest_w = 0) {
    return advice_from(rounds_of(table), bound, rest_w).front();
}

TEST(Advice, ForComputeBoundCodeIsFastCoresAndASlowUncore) {
    const Measurements uts{{"default", "default", 69.8, 78.1},
                           {"1.8GHz", "default", 88.5, 63.7},
                           {"1.2GHz", "default", 131.6, 57.0},
                           {"default", "2.1GHz", 69.9, 66.8},
                           {"default", "1.2GHz", 71.1, 61.4}};
    EXPECT_EQ(advice_for(uts), "best is (core-frequency=default, uncore-frequency=1.2GHz): energy -19.9%, time +1.9%");
}

TEST(Advice, ForMemoryBoundCodeStopsAtTheUncoresKnee) {
    const Measurements hpccg{{"default", "default", 59.4, 89.4},
                             {"1.8GHz", "default", 59.9, 79.7},
                             {"1.2GHz", "default", 62.9, 73.0},
                             {"default", "2.1GHz", 60.5, 74.6},
                             {"default", "1.2GHz", 94.5, 61.4}};
    EXPECT_EQ(advice_for(hpccg),
              "best is (core-frequency=default, uncore-frequency=2.1GHz): energy -15.0%, time +1.9%");
}

TEST(Advice, FollowsTheBoundAndTheRestOfTheNode) {
    const Measurements lulesh{{"", "default", 2180, 139.8},
                              {"", "1.0GHz", 2738, 93.8},
                              {"", "1.4GHz", 2370, 104.2},
                              {"", "1.6GHz", 2281, 110.1},
                              {"", "2.0GHz", 2207, 126.0}};
    EXPECT_EQ(advice_for(lulesh), "best is 1.6GHz: energy -17.6%, time +4.6%");
    EXPECT_EQ(advice_for(lulesh, 0.02), "best is 2.0GHz: energy -8.8%, time +1.2%");
    EXPECT_EQ(advice_for(lulesh, 0.05, 200), "best is 1.6GHz: energy -4.5%, time +4.6%");
    EXPECT_EQ(advice_for(lulesh, 0.047),
              "best is 2.0GHz: energy -8.8%, time +1.2%; 1.6GHz has energy -17.6%, time +4.6%, but needs more runs to "
              "show that it keeps the bound");
}

TEST(Advice, IsToChangeNothingWhereSlowerCoresCostEnergy) {
    const Measurements kinematics{{"default", "", 60.0, 181},
                                  {"2.4GHz", "", 68.4, 162},
                                  {"2.0GHz", "", 80.7, 149},
                                  {"1.6GHz", "", 99.6, 132},
                                  {"1.2GHz", "", 131.4, 125}};
    for (const double bound : {0.05, 2.0}) EXPECT_THAT(advice_for(kinematics, bound), StartsWith("keep the default"));
}

TEST(Advice, RefusesTwoControlsThatKeepTheBoundOnlyOneAtATime) {
    const Measurements pair{{"default", "default", 100, 100},
                            {"2.0GHz", "default", 104, 88},
                            {"default", "1.6GHz", 104, 90},
                            {"2.0GHz", "1.6GHz", 108, 70}};
    EXPECT_THAT(advice_for(pair),
                StartsWith("best is (core-frequency=2.0GHz, uncore-frequency=default): energy -8.5%"));
    EXPECT_THAT(advice_for(pair, 0.1), StartsWith("best is (core-frequency=2.0GHz, uncore-frequency=1.6GHz)"));
}

TEST(Advice, IsForEachValueOfTheOtherLabelsOnItsOwn) {
    std::vector<SavedReport> runs;
    for (const auto& [size, seconds] : {std::pair{"small", 1.0}, {"large", 9.0}}) {
        for (SavedReport& run : rounds_of({{"", "default", seconds, 100}, {"", "1.2GHz", 1, 90}})) {
            run.labels["case"] = size;
            runs.push_back(run);
        }
    }
    const Study study = study_of(runs, {{{uncore_key, "default"}}});
    ASSERT_EQ(study.job().advice.size(), 2);
    EXPECT_EQ(study.job().advice[0].text, "best is 1.2GHz: energy -10.0%, time +0.0%");
    EXPECT_EQ(study.job().advice[1].text, "best is 1.2GHz: energy -90.0%, time -88.9%");
}

// Where 1.2 GHz saves a fifth and 1.8 GHz a tenth, and `change` alters the last run, which is at 1.2 GHz.
std::vector<std::string> advice_after(const std::function<void(SavedReport&)>& change) {
    std::vector<SavedReport> runs =
        rounds_of({{"", "default", 10, 100}, {"", "1.8GHz", 10, 90}, {"", "1.2GHz", 10, 80}});
    runs.back().requests[row_of(*find_control(uncore_key))] = {Limits{{1.2e9, 1.2e9}}};
    change(runs.back());
    return advice_from(runs);
}

TEST(Advice, PassesOverASettingThatDidNotHoldOrLacksSureFigures) {
    const std::string lowest = "best is 1.2GHz: energy -20.0%, time +0.0%",
                      other = "best is 1.8GHz: energy -10.0%, time +0.0%; 1.2GHz ";
    const RegionPath solve{"solve"};
    EXPECT_THAT(
        advice_after([&](SavedReport& run) { run.regions[solve]["uncore_frequency_hz"] = Figure::real(1.8e9); }),
        ElementsAre(lowest, other + "did not hold"));
    EXPECT_THAT(advice_after([&](SavedReport& run) {
                    run.warnings = {"uncore_frequency_differs"};
                    run.regions[solve]["uncore_frequency_hz"] = Figure::real(1.2e9);
                }),
                ElementsAre(other + "did not hold", lowest));
    EXPECT_THAT(
        advice_after([](SavedReport& run) { run.job["package_energy_j"] = Figure::real(800).estimated_if(true); }),
        ElementsAre(other + "had estimated figures", lowest));
    EXPECT_THAT(advice_after([](SavedReport& run) { run.regions.clear(); }),
                ElementsAre(lowest, other + "lacked figures"));
}

TEST(Advice, TakesNoMoveToAGpuForASaving) {
    std::vector<SavedReport> runs = rounds_of({{"", "default", 10, 100}, {"", "1.2GHz", 10, 50}});
    for (size_t run = 1; run < runs.size(); run += 2) runs[run].job["gpu_energy_j"] = Figure::real(3000);
    EXPECT_THAT(advice_from(runs),
                ::testing::Each("no advice; 1.2GHz had the energy of other parts than the baseline"));
    EXPECT_THAT(study_of(runs).notes, ElementsAre("the energy leaves out the GPUs, measured in only 3 of 6 runs"));
}

TEST(Advice, OutlastsADisturbedRunOfAnotherSetting) {
    const auto disturb = [](SavedReport& run) { run.job = made_up_run({}, 20, 1600).job; };
    EXPECT_EQ(advice_after(disturb)[0], "best is 1.8GHz: energy -10.0%, time +0.0%");
}

TEST(Advice, TakesACapThatIsNotReachedAsHeld) {
    const auto advice_with = [](const std::set<std::string>& warnings) {
        return advice_after([&](SavedReport& run) {
            run.requests[row_of(*find_control("power-cap"))] = {Limits{{150, 150}}};
            run.job["package_power_w"] = Figure::real(80);
            run.warnings = warnings;
        });
    };
    EXPECT_THAT(advice_with({})[0], StartsWith("best is 1.2GHz"));
    EXPECT_THAT(advice_with({"power_cap_exceeded"})[0], HasSubstr("1.2GHz did not hold"));
}

TEST(Advice, SetsARunAgainstTheBaselinesRunsOfItsOwnTime) {
    // A day later the node takes a tenth less at any setting.
    std::vector<SavedReport> runs = rounds_of({{"", "default", 10, 100}});
    const auto add_later = [&](const Measurements& table) {
        for (SavedReport& run : rounds_of(table)) {
            run.started_s += 86400;
            runs.push_back(run);
        }
    };
    add_later({{"", "1.8GHz", 10, 90}});
    EXPECT_EQ(advice_from(runs)[0], "no advice; 1.8GHz did not run in turns with the baseline");
    runs.resize(3);
    add_later({{"", "1.8GHz", 10, 90}, {"", "default", 10, 90}});
    EXPECT_EQ(advice_from(runs)[0], "no clear difference from the default");
    runs.resize(3);
    add_later({{"", "1.8GHz", 10, 81}, {"", "default", 10, 90}});
    EXPECT_EQ(advice_from(runs)[0], "best is 1.8GHz: energy -10.0%, time +0.0% against the baseline's 3 nearest runs");
}

// How many of 100 sweeps of eight settings give advice, where all but the default change energy and time like this.
int sweeps_with_advice(double energy, double time, double drift_a_run) {
    std::mt19937 random(15);
    std::normal_distribution noise(1.0, 0.02);
    int advised = 0;
    for (int sweep = 0; sweep < 100; ++sweep) {
        std::vector<SavedReport> runs;
        std::vector<int> order{0, 1, 2, 3, 4, 5, 6, 7};
        for (int round = 0; round < 3; ++round) {
            std::shuffle(order.begin(), order.end(), random);
            for (const int setting : order) {
                const double drift = 1 + drift_a_run * runs.size(), seconds = (setting ? time : 1) * noise(random);
                runs.push_back(made_up_run({{"setting", std::to_string(setting)}}, drift * seconds,
                                           drift * (setting ? energy : 1) * noise(random)));
                runs.back().started_s = std::ssize(runs);
                runs.back().regions.clear();
            }
        }
        advised += study_of(runs, {{{"setting", "0"}}}).job().advice[0].text.starts_with("best");
    }
    return advised;
}

TEST(Advice, SeldomComesOfNoiseOrDriftAndNearlyAlwaysOfARealSaving) {
    EXPECT_LE(sweeps_with_advice(1, 1, 0), 5);
    EXPECT_LE(sweeps_with_advice(1, 1, -0.01), 5);
    EXPECT_LE(sweeps_with_advice(0.8, 1.07, 0), 5);
    EXPECT_GE(sweeps_with_advice(0.85, 1, 0), 95);
}

}  // namespace
}  // namespace jobmeter::merge::study
