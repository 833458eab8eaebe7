#include "launcher/options/settings.hpp"

#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "common/os/error.hpp"
#include "launcher/dialects/job_file.hpp"
#include "launcher/options/control_text.hpp"
#include "launcher/options/labels.hpp"
#include "launcher/store/roster.hpp"
#include "tests/unit/support/temporary_folder.hpp"

namespace jobmeter {
namespace {

TEST(SettingsWord, CarriesAnyFolderInCharactersThatNoShellTouches) {
    std::mt19937 random(13);
    for (int round = 0; round < 500; ++round) {
        std::string folder(1 + random() % 20, '/');
        for (char& byte : folder) byte = static_cast<char>(1 + random() % 255);
        const Settings settings{.run = "1f",
                                .folder = folder,
                                .required = {"energy", "tma"},
                                .collector = "n1 7 10.0.0.1",
                                .mesh = true,
                                .events = {"a/b=1,c/"},
                                .held = {{controls.data(), {12, 24}}},
                                .installation = "/opt/a b",
                                .origin = "ab 7.1 77"};
        const std::string word = to_word(settings);
        EXPECT_THAT(word, testing::MatchesRegex("[-A-Za-z0-9_./%,=]*"));
        EXPECT_EQ(settings_from_word(word), settings);
    }
    EXPECT_THROW(settings_from_word("run=1,newer=2"), Error);
}

TEST(LabelText, KeepsItsValueAsTypedAndNeedsAPlainKey) {
    EXPECT_EQ(parse_labels({" np =08", "flags=-DN=4, größer ", "none=", "np=08"}),
              (record::Labels{{"np", "08"}, {"flags", "-DN=4, größer "}, {"none", ""}}));
    for (const char* text : {"nonsense", "=1", "a b=1", "2d=1", "-x=1", "a\"=1"})
        EXPECT_THROW(parse_labels({text}), Error) << text;
    EXPECT_THROW(parse_labels({"np=1", "np=2"}), Error);
}

TEST(JobFile, CarriesTheBatchJobAndAnyBytesOfALabel) {
    const record::Labels labels{{"case", "100% \"odd\" \xff\n"}};
    const Environment batch{{"SLURM_JOB_ID", "4711"}, {"SLURM_JOB_ID_HET_GROUP_1", "4712"}, {"PBS_ACCOUNT", "physics"}};
    const JobFile job = record::parse_job_file(text_of(new_job_file("1f", true, {"app"}, labels, batch)));
    EXPECT_EQ(job.labels, labels);
    EXPECT_EQ(job.batch_id + " " + job.account, "4711 physics");
    EXPECT_TRUE(job.start_unix_ns && !job.user.empty());
    EXPECT_EQ(new_job_file("1f", true, {"app"}, {}, {}).batch_id, "");
}

TEST(Requirement, IsUnmetOnlyByItsOwnCounter) {
    const std::vector<Missing> missing{{"dram_energy", "a", "b"}, {"topdown", "c", "d"}};
    EXPECT_EQ(unmet_requirement({.required = {"energy", "memory"}}, missing), std::nullopt);
    EXPECT_EQ(unmet_requirement({.required = {"energy", "tma"}}, missing), (Missing{"tma", "c", "d"}));
}

TEST(KernelRelease, Before418IsRefused) {
    EXPECT_THROW(require_supported_kernel("3.10.0-1160.el7.x86_64"), Error);
    EXPECT_THROW(require_supported_kernel("4.9.0"), Error);
    EXPECT_NO_THROW(require_supported_kernel("4.18.0-553.el8"));
    EXPECT_NO_THROW(require_supported_kernel("6.1-rc1"));
}

using Claim = InTemporaryFolder;

TEST_F(Claim, IsSharedByTheNodesOfOneRunOnly) {
    const RunFolder run(folder + "/deep/out");
    EXPECT_TRUE(run.claim({.run = "one"}));
    EXPECT_TRUE(run.claim({.run = "one"}));
    EXPECT_FALSE(run.claim({.run = "two"}));
    run.release();
    EXPECT_TRUE(run.claim({.run = "two"}));
}

TEST_F(Claim, NeverLeadsToAFileOfTheUsersBeingReplaced) {
    std::ofstream(folder + "/notes.txt") << "kept";
    std::ofstream(folder + "/report.csv") << "kept";
    EXPECT_FALSE(RunFolder(folder).claim({.run = "one"}));
    std::filesystem::remove(folder + "/report.csv");
    EXPECT_TRUE(RunFolder(folder).claim({.run = "one"}));
}

TEST_F(Claim, OfAHostIsSharedOnlyByLeadersOfTheSameLaunch) {
    const auto roster = [&](const char* launch) { return Roster(RunFolder(folder), {.run = "same"}, launch, 4); };
    const Roster first = roster("7.1"), late = roster("7.1");
    EXPECT_TRUE(first.enter());
    EXPECT_FALSE(roster("8.1").enter());
    EXPECT_TRUE(late.enter());
    EXPECT_FALSE(first.leave(3));
    EXPECT_TRUE(late.is_anyone_at_work() && !late.has_all_ranks());
    EXPECT_TRUE(late.leave(1));
    EXPECT_TRUE(!late.is_anyone_at_work() && late.has_all_ranks());
}

TEST_F(Claim, ByALaunchWithoutANameEndsWithItsLastRank) {
    const Roster first(RunFolder(folder), {.run = "same"}, "", 2), second(RunFolder(folder), {.run = "same"}, "", 2);
    EXPECT_TRUE(first.enter() && first.leave(2));
    EXPECT_FALSE(second.enter());
}

TEST(ControlText, OfEveryValueReadsBackAndACapIsOneValueInWholeWatts) {
    for (const Control& control : controls) {
        for (unsigned steps = 1; steps <= control.most_steps; ++steps)
            ASSERT_EQ(parse_range(control, value_text(control, steps)), (StepRange{steps, steps}));
        EXPECT_GT(parse_series(control, control.example_series).size(), 1U);
    }
    const Control& cap = *find_control("power-cap");
    EXPECT_EQ(parse_range(cap, " 0.15 kW"), (StepRange{150, 150}));
    for (const char* text : {"150", "150.5W", "0W", "100W:150W", "2GHz", "150mW"})
        EXPECT_THROW(parse_range(cap, text), Error) << text;
}

}  // namespace
}  // namespace jobmeter
