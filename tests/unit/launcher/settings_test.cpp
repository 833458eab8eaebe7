#include "launcher/settings.hpp"

#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "agent/base/error.hpp"
#include "launcher/run_folder.hpp"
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
                                .uncore = UncoreRatios{12, 24}};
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
    run.claim({.run = "one"});
    EXPECT_NO_THROW(run.claim({.run = "one"}));
    EXPECT_THROW(run.claim({.run = "two"}), Error);
    run.release();
    EXPECT_NO_THROW(run.claim({.run = "two"}));
}

TEST_F(Claim, NeverLeadsToAFileOfTheUsersBeingReplaced) {
    std::ofstream(folder + "/notes.txt") << "kept";
    std::ofstream(folder + "/report.csv") << "kept";
    EXPECT_THROW(RunFolder(folder).claim({.run = "one"}), Error);
    std::filesystem::remove(folder + "/report.csv");
    EXPECT_NO_THROW(RunFolder(folder).claim({.run = "one"}));
}

}  // namespace
}  // namespace jobmeter
