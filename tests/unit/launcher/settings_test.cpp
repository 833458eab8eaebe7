#include "launcher/options/settings.hpp"

#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "common/os/error.hpp"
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

}  // namespace
}  // namespace jobmeter
