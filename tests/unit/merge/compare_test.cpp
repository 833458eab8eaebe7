// A study's means, groups and files.
#include <fmt/format.h>

#include <random>

#include "common/os/error.hpp"
#include "merge/studies.hpp"
#include "merge/study/files.hpp"
#include "merge/study/tables.hpp"
#include "tests/unit/merge/fixture.hpp"
#include "tests/unit/merge/study_fixture.hpp"

namespace jobmeter::merge::study {
namespace {

Sample sample_of(const std::vector<double>& values) {
    Sample sample;
    for (const double value : values) sample.add(Figure::real(value));
    return sample;
}

std::string file_text(const Study& study, void (*write)(const Study&, StagedFile&)) {
    const testing::RunFolder folder;
    StagedFile file(folder.path() / "file");
    write(study, file);
    file.close();
    file.replace_target();
    return testing::read_file(folder.path() / "file");
}

// A column of compare.csv, where no cell has a comma.
std::vector<std::string> csv_column(const Study& study, std::string_view name) {
    const std::string csv = file_text(study, write_compare_csv);
    const std::vector<std::string_view> lines = split(trim(csv), '\n'), header = split(trim(lines[0]), ',');
    std::vector<std::string> cells;
    for (size_t line = 1; line < lines.size(); ++line)
        cells.emplace_back(split(trim(lines[line]), ',').at(std::ranges::find(header, name) - header.begin()));
    return cells;
}

TEST(Statistics, StudentsTIsThatOfThePrintedTables) {
    for (const auto& [freedom, t] : {std::pair{1, 12.7062}, {2, 4.3027}, {3, 3.1824}, {10, 2.2281}, {999, 1.9623}})
        EXPECT_NEAR(student_t(0.025, freedom), t, 1e-4) << freedom;
    EXPECT_NEAR(student_t(0.005, 5), 4.0321, 1e-4);
}

TEST(Statistics, KeepTheScatterOfLargeCountsAndASingleCountExactly) {
    EXPECT_DOUBLE_EQ(sample_of({1e15 + 1, 1e15 + 2, 1e15 + 3}).deviation().value(), 1);
    Sample single;
    single.add(Figure::whole((Count{1} << 60) + 1));
    EXPECT_TRUE(single.mean().count() == (Count{1} << 60) + 1 && !single.interval().exists());
}

TEST(Statistics, IntervalsHoldTheTruthNineteenTimesInTwenty) {
    std::mt19937 random(3);
    std::normal_distribution slow(100.0, 5.0), fast(50.0, 1.0);
    int means = 0, ratios = 0;
    for (int trial = 0; trial < 2000; ++trial) {
        const Sample a = sample_of({slow(random), slow(random), slow(random)});
        const Sample b = sample_of({fast(random), fast(random), fast(random), fast(random)});
        means += std::abs(a.mean().value() - 100) <= a.interval().value();
        ratios += std::abs(ratio_of(a, b).value.value() - 2) <= ratio_of(a, b).interval.value();
    }
    EXPECT_NEAR(means, 1900, 30);
    EXPECT_NEAR(ratios, 1910, 40);  // Welch's degrees of freedom are rounded down
}

TEST(Study, NeverAveragesSilentlyOverWhatIsMissingOrEstimated) {
    std::vector<SavedReport> runs(3, made_up_run({}, 2, 200));
    runs[1].job["fan_energy_j"] = Figure::real(7);
    runs[1].job["package_energy_j"] = Figure::real(230).estimated_if(true);
    runs[2].regions.clear();
    const Study study = study_of(runs);
    EXPECT_THAT(csv_column(study, "region"), ElementsAre("(job)", "solve", "(unmarked)"));
    EXPECT_THAT(csv_column(study, "runs"), ElementsAre("3", "2", "3"));
    EXPECT_THAT(csv_column(study, "fan_energy_j"), ElementsAre("", "", ""));
    EXPECT_THAT(csv_column(study, "incomplete"), ElementsAre("fan_energy_j", "runs", ""));
    EXPECT_THAT(csv_column(study, "estimated"), ElementsAre("energy_j energy_delay_j_s package_energy_j", "", ""));
    EXPECT_THAT(study_summary(study), ::testing::AllOf(HasSubstr("~210 ±20%"), HasSubstr("2 of 3"),
                                                       HasSubstr("it has no mean: fan_energy_j")));
}

TEST(Study, OrdersNumbersBySizeAndWordsAsTheyCame) {
    std::vector<SavedReport> runs;
    for (const char* value : {"old", "100W", "new", "90W", "default"})
        runs.push_back(made_up_run({{"x", value}}, 1, 1));
    runs.push_back(made_up_run({}, 1, 1));
    std::vector<std::string> values = csv_column(study_of(runs), "x");
    values.resize(runs.size());
    EXPECT_THAT(values, ElementsAre("default", "", "90W", "100W", "old", "new"));
}

SavedReport scaled_run(Labels labels, unsigned ranks, double seconds, unsigned threads = 0) {
    SavedReport run = made_up_run(std::move(labels), seconds, 1);
    run.ranks = ranks;
    run.threads = threads;
    return run;
}

std::vector<double> efficiencies(const std::vector<SavedReport>& runs) {
    std::vector<double> found;
    const Study study = study_of(runs);
    for (const auto& [group, cell] : study.job().cells) found.push_back(cell.efficiency.value.value());
    return found;
}

TEST(Study, GivesSpeedUpsOnlyBetweenGroupsThatDidTheSameWork) {
    EXPECT_THAT(
        efficiencies({scaled_run({{"case", "a"}, {"p", "8"}}, 8, 5), scaled_run({{"case", "a"}, {"p", "02"}}, 2, 10),
                      scaled_run({{"case", "b"}, {"p", "2"}}, 2, 80), scaled_run({{"case", "b"}, {"p", "4"}}, 4, 50)}),
        ElementsAre(1, 0.5, 1, 0.8));
    EXPECT_THAT(
        efficiencies({scaled_run({{"np", "1"}, {"t", "1"}}, 1, 8, 3), scaled_run({{"np", "2"}, {"t", "4"}}, 2, 2, 6)}),
        ElementsAre(1, 0.5));
    EXPECT_THAT(
        efficiencies({scaled_run({{"OMP_NUM_THREADS", "1"}}, 1, 8), scaled_run({{"OMP_NUM_THREADS", "2"}}, 1, 5)}),
        ElementsAre(1, 0.8));
    const std::vector weak{scaled_run({{"np", "1"}, {"size", "100"}}, 1, 5),
                           scaled_run({{"np", "2"}, {"size", "200"}}, 2, 5)};
    EXPECT_THAT(efficiencies(weak), ElementsAre(0, 0));
    EXPECT_THAT(study_of(weak).notes, ElementsAre(HasSubstr("no speed-ups")));
    EXPECT_THAT(efficiencies({scaled_run({{"size", "1"}}, 1, 8, 1), scaled_run({{"size", "2"}}, 1, 5, 1)}),
                ElementsAre(0, 0));
}

TEST(Study, TakesNoSizeForACountOfRanksOrThreads) {
    // Weak scaling, by a factor that equals the ranks or the threads.
    EXPECT_THAT(efficiencies(
                    {scaled_run({{"np", "1"}, {"boxes", "1"}}, 1, 5), scaled_run({{"np", "2"}, {"boxes", "2"}}, 2, 5)}),
                ElementsAre(0, 0));
    EXPECT_THAT(efficiencies({scaled_run({{"threads", "1"}, {"x", "1"}}, 1, 5, 1),
                              scaled_run({{"threads", "2"}, {"x", "2"}}, 1, 5, 2)}),
                ElementsAre(0, 0));
    EXPECT_THAT(efficiencies({scaled_run({{"np", "1"}, {"nodes", "100"}}, 1, 5),
                              scaled_run({{"np", "2"}, {"nodes", "200"}}, 2, 5)}),
                ElementsAre(0, 0));
    // Each number of tasks is a series of its own.
    EXPECT_THAT(
        efficiencies({scaled_run({{"np", "4"}, {"tasks", "2"}}, 4, 8), scaled_run({{"np", "4"}, {"tasks", "4"}}, 4, 16),
                      scaled_run({{"np", "8"}, {"tasks", "2"}}, 8, 4),
                      scaled_run({{"np", "8"}, {"tasks", "4"}}, 8, 10)}),
        ElementsAre(1, 1, 1, 0.8));
    for (const char* key : {"cells_per_thread", "threads_per_block"})
        EXPECT_THAT(efficiencies({scaled_run({{key, "64"}}, 1, 8), scaled_run({{key, "128"}}, 1, 5)}),
                    ElementsAre(0, 0));
    // Threads that grow with the ranks count as threads.
    EXPECT_THAT(
        efficiencies({scaled_run({{"np", "1"}, {"t", "1"}}, 1, 8, 1), scaled_run({{"np", "2"}, {"t", "2"}}, 2, 4, 2)}),
        ElementsAre(1, 0.5));
}

TEST(Study, SaysWhereTheWorkGrewWithTheWorkers) {
    std::vector runs{scaled_run({{"np", "1"}}, 1, 5), scaled_run({{"np", "4"}}, 4, 5)};
    runs[0].job["flops"] = Figure::real(1e9);
    runs[1].job["flops"] = Figure::real(1.1e9);
    EXPECT_THAT(study_of(runs).notes, ElementsAre());
    runs[1].job["flops"] = Figure::real(4e9);
    EXPECT_THAT(study_of(runs).notes, ElementsAre(StartsWith("the FLOPs grew with the workers, 4.0 times in (np=4)")));
}

TEST(Study, ShowsWhereLongValuesDiffer) {
    const std::string start = "/scratch/project/someone/builds/2026/", end = "/release/with/a/long/path/app";
    const Study paths =
        study_of({made_up_run({{"b", start + "gcc" + end}}, 1, 1), made_up_run({{"b", start + "icc" + end}}, 1, 1)});
    EXPECT_THAT(study_summary(paths), ::testing::AllOf(HasSubstr(" ...gcc... "), HasSubstr(" ...icc... ")));
    EXPECT_EQ(csv_column(paths, "b")[0], start + "gcc" + end);

    std::mt19937 random(4);
    std::vector<SavedReport> runs;
    for (int run = 0; run < 200; ++run) {
        std::string middle(random() % 60, 'x');
        for (char& letter : middle) letter = "xxxxx/"[random() % 6];
        runs.push_back(made_up_run({{"b", start + middle + end}}, 1, 1));
    }
    const Study study = study_of(runs);
    std::set<std::string> names;
    for (const Group& group : study.groups) names.insert(values_text(group.shown, study.keys));
    EXPECT_EQ(names.size(), study.groups.size());
}

TEST(Study, SaysWhereOneGroupMixesUnlikeRuns) {
    std::vector runs{scaled_run({{"case", "a"}}, 1, 1), scaled_run({{"case", "a"}}, 2, 1)};
    runs[1].hosts = {"n2"};
    EXPECT_THAT(study_of(runs).notes, ElementsAre(StartsWith("the rank counts differ among the runs of (case=a)"),
                                                  HasSubstr("not all on the same nodes")));
}

TEST(Study, MarksJustTheGroupsThatNoOtherBeatsInBothTimeAndEnergy) {
    std::mt19937 random(8);
    for (int trial = 0; trial < 50; ++trial) {
        std::vector<SavedReport> runs;
        runs.reserve(8);
        for (int group = 0; group < 8; ++group) {
            const double seconds = 1 + random() % 5;
            runs.push_back(made_up_run({{"x", std::to_string(group)}}, seconds, 1 + random() % 5));
        }
        const Study study = study_of(runs);
        for (const auto& entry : study.job().cells) {
            const auto beats_it = [&](const auto& other) {
                const double time = (other.second.time.mean() - entry.second.time.mean()).value(),
                             energy = (other.second.energy.mean() - entry.second.energy.mean()).value();
                return time <= 0 && energy <= 0 && time + energy < 0;
            };
            EXPECT_EQ(entry.second.is_tradeoff, std::ranges::none_of(study.job().cells, beats_it));
        }
    }
}

TEST(Study, TakesTheWidestEnergyThatCoversTheSameInEveryRun) {
    std::vector<SavedReport> runs(2, made_up_run({}, 10, 1000));
    for (SavedReport& run : runs) {
        run.job.insert({{"dram_energy_j", Figure::real(100)}, {"total_energy_j", Figure::real(5000)}});
        run.energy_scope = "the whole node";
        run.has_devices = true;
        run.metered_nodes = 1;
    }
    const auto energy = [&] {
        const Study study = study_of(runs, {.rest_of_node_w = 20});
        return fmt::format("{:g} J: {}", study.job().cells.at(0).energy.mean().value(), study.boundary);
    };
    EXPECT_EQ(energy(), "5000 J: the whole node");
    runs[1].energy_scope = "GPUs";
    EXPECT_EQ(energy(), "1300 J: package and DRAM, plus 20 W for the rest of each node");
    EXPECT_EQ(csv_column(study_of(runs), "total_energy_j")[0], "");
    runs[1].job.erase("dram_energy_j");
    EXPECT_EQ(energy(), "1200 J: package alone, plus 20 W for the rest of each node");
}

TEST(Study, KeepsLabelsAndNamesAsTextAndOutOfItsOwnColumns) {
    std::vector<SavedReport> runs;
    for (const char* value : {"=<b>\x1b", "' onload='x"}) {
        runs.push_back(made_up_run({{"runs", value}}, 1 + runs.size(), 1));
        runs.back().regions = {{{"=<i>\x1b"}, runs.back().job}, {{"(unmarked)"}, runs.back().job}};
    }
    const Study study = study_of(runs);
    EXPECT_EQ(csv_column(study, "label_runs")[0], "'=<b>\x1b");
    EXPECT_THAT(csv_column(study, "region"), ::testing::IsSupersetOf({"'=<i>\x1b", "'(unmarked)", "(unmarked)"}));
    EXPECT_THAT(study_summary(study), Not(HasSubstr("\x1b")));
    for (const auto write : {write_compare_html, write_sweep_svg}) {
        const std::string markup = file_text(study, write);
        EXPECT_THAT(markup, HasSubstr("=&#60;i&#62;\\x1b"));
        for (const char* live : {"=<", "' onload", "\x1b"}) EXPECT_THAT(markup, Not(HasSubstr(live)));
    }
}

TEST(Study, OfASweepListsACounterThatItHasNeverHeardOfAndAddsItToNothing) {
    std::vector<SavedReport> runs(3, made_up_run({{"uncore-frequency", "default"}}, 1, 100));
    for (SavedReport& run : runs) run.job["fan_energy_j"] = Figure::whole(4);
    runs[2].labels["uncore-frequency"] = "1.2GHz";
    runs[2].requests[0] = {Limits{{1.2e9, 1.2e9}}};
    runs[2].job["fan_energy_j"] = Figure::whole(6).estimated_if(true);
    const std::string csv = file_text(study_of(runs, {runs[0].labels}), write_sweep_csv);
    EXPECT_THAT(csv, StartsWith("region,requested_uncore_hz,runs,time_s,time_s_deviation,energy_j,energy_j_deviation,"
                                "energy_delay_j_s,energy_delay_j_s_deviation,uncore_frequency_hz,"
                                "uncore_frequency_hz_deviation,energy_is_estimated,is_best,counter_fan_energy_j,"
                                "counter_fan_energy_j_deviation,counter_fan_energy_j_is_estimated\r\n"
                                "(job),,2,1,0,100,0,100,0,,,false,false,4,0,false\r\n"
                                "(job),1200000000,1,1,,100,,100,,,,false,false,6,,true\r\n"));
    EXPECT_THAT(csv, ::testing::EndsWith(",,,false\r\n"));  // the region lacks it
}

TEST(Study, FitsATerminalHoweverManyAndLongItsLabels) {
    std::vector<SavedReport> runs;
    for (int run = 0; run < 200; ++run) {
        const std::string value = std::string(run / 2, 'x');
        runs.push_back(
            made_up_run({{"first", value}, {"second", value}, {"np", std::to_string(1 + run % 2)}}, 1e6, 1e9));
        runs.back().ranks = 1 + run % 2;
    }
    const std::string summary = study_summary(study_of(runs));
    EXPECT_LT(split(summary, '\n').size(), 80);
    for (const std::string_view line : split(summary, '\n')) EXPECT_LE(display_width(line), terminal_columns) << line;
}

class Compare : public testing::MergeTest {
protected:
    void SetUp() override {
        put_job();
        merge({testing::lone_record()});
    }

    // Below the folder "runs".
    void save(const std::string& name, double seconds, const testing::Json& changes = testing::Json::object()) {
        testing::Json changed = report;
        changed["job"]["metrics"]["time_s"] = seconds;
        changed["job"].update(changes);
        std::filesystem::create_directories(path() / "runs" / name);
        StagedFile file(path() / "runs" / name / "report.json");
        file.write(changed.dump());
        file.close();
        file.replace_target();
    }
};

TEST_F(Compare, LeavesOutAndNamesRunsThatFailedOrAreThereTwice) {
    save("a", 9);
    save("deeper/b", 11);
    save("copy", 9);
    save("crashed", 1, {{"exit_status", 139}});
    save("cut", 2, {{"complete", false}});
    save("a.unfinished-1", 3);
    save("torn", 4, {{"ranks", "many"}});
    std::filesystem::create_directories(path() / "runs/killed/records");
    const std::string text = compare({path() / "runs"}, path() / "new", {}, false);
    EXPECT_THAT(text, StartsWith("2 runs in 1 group\n"));
    EXPECT_THAT(text, ::testing::ContainsRegex("\n\\(job\\) +2 +10.0 ±127%"));
    for (const char* name : {"copy", "crashed (status 139)", "cut", "a.unfinished-1", "torn/report.json", "killed"})
        EXPECT_THAT(testing::read_file(path() / "new/compare.html"), HasSubstr(std::string("runs/") + name));
    EXPECT_THROW(compare({path() / "runs/crashed"}, path(), {}, false), Error);
    EXPECT_THROW(compare({path() / "runs", path() / "typo"}, path(), {}, false), Error);
    EXPECT_THROW(compare({path() / "runs"}, path(), {{{"case", "none"}}}, false), Error);
}

TEST_F(Compare, SharesItsMeansAndIntervalsWithADiffOfFoldersOfRuns) {
    for (const int run : {0, 1, 2}) {
        save(fmt::format("before/{}", run), 9 + run);
        save(fmt::format("after/{}", run), 7 + run);
    }
    EXPECT_THAT(diff(path() / "runs/before", path() / "runs/after", false),
                ::testing::ContainsRegex("\n\\(job\\) +10.0 ±25% +8.00 ±31% +-20.0% ±24 "));
    const auto time = testing::Json::parse(diff(path() / "runs/before", path() / "runs/after", true))["job"]["time_s"];
    EXPECT_NEAR(time["a_ci95"], 4.3027 / std::sqrt(3), 1e-4);
    save("after/other", 1, {{"labels", {{"case", "other"}}}});
    EXPECT_THROW(diff(path() / "runs/before", path() / "runs/after", false), Error);
}

}  // namespace
}  // namespace jobmeter::merge::study
