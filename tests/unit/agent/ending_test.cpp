#include "agent/sampling/ending.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace jobmeter {
namespace {

// When the ending that is recorded took place; 0 if there is none.
Nanoseconds time_of_ending(const std::vector<Ending>& processes, const Ending& rank) {
    RankEnding ending;
    for (const Ending& process : processes) ending.process_ended(process);
    EXPECT_FALSE(ending.result()) << "the rank still lives";
    ending.rank_ended(rank);
    return ending.result().value_or(Ending{}).at;
}

TEST(RankEnding, IsThatOfTheProgramWhoseStatusTheScriptPassedOn) {
    EXPECT_EQ(time_of_ending({{1, 0}, {2, 137, SIGKILL, 5}}, {3, 137}), 2);
    EXPECT_EQ(time_of_ending({{2, -1, 0, 5}}, {3, 139}), 2);
}

TEST(RankEnding, IsTheScriptsOwnWhereItFailedByItself) {
    EXPECT_EQ(time_of_ending({{2, 1, 0, 5}}, {3, 2}), 3);
    EXPECT_EQ(time_of_ending({{2, 0, 0, 5}}, {3, -1}), 3);
    EXPECT_EQ(time_of_ending({{2, -1, 0, 5}}, {3, 143, SIGTERM}), 3);
}

TEST(RankEnding, KeepsACrashThatTheScriptPassedOver) {
    EXPECT_EQ(time_of_ending({{1, 139, SIGSEGV}, {2, 0}}, {3, 0}), 1);
}

TEST(RankEnding, IsTheFatalCrashAndNotOneThatTheRankOutlived) {
    EXPECT_EQ(time_of_ending({{1, 139, SIGSEGV, 4}, {2, 139, SIGSEGV, 5}}, {3, 139}), 2);
    EXPECT_EQ(time_of_ending({{1, 132, SIGILL, 4}}, {3, 139, SIGSEGV, 5}), 3);
    EXPECT_EQ(time_of_ending({{1, 139, SIGSEGV, 4}, {2, 0}}, {3, 139}), 1);
    EXPECT_EQ(time_of_ending({{1, 139, SIGSEGV, 4}, {2, 1}}, {3, 1}), 1);
}

TEST(RankEnding, IsNoneWhereARankThatEndedWellHadStoppedItsWorkers) {
    EXPECT_EQ(time_of_ending({{1, 143, SIGTERM, 5}}, {3, 0}), 0);
}

}  // namespace
}  // namespace jobmeter
