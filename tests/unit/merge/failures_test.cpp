#include <random>

#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

class Failures : public MergeTest {
protected:
    static constexpr int segv = 11, kill = 9, term = 15, solve = 0, halo = 1;

    // Ranks 0 and 1 on n1, and 2 and 3 on n2, whose monotonic clock is another.
    Failures() {
        for (Json& record : records) record["start_unix_ns"] = 1'700'000'000 * second;
        records[1]["start_ns"] = 900 * second;
        for (Json& rank : records[1]["ranks"]) rank["start_ns"] = 900 * second;
        put_job("5f0c", 139);
    }

    Json& rank(unsigned number) { return records[number / 2]["ranks"][number % 2]; }

    void end(unsigned number, double at_s, const Json& status, int signal = 0, const Json& region = nullptr) {
        const auto time_ns = static_cast<uint64_t>(std::llround(1e9 * at_s));
        rank(number)["time_ns"] = time_ns;
        rank(number)["exit_status"] = status;
        rank(number)["ending"] = {
            {"at_ns", rank(number)["start_ns"].get<uint64_t>() + time_ns}, {"signal", signal}, {"region", region}};
    }

    void die(unsigned number, double at_s, int signal, const Json& region = nullptr) {
        end(number, at_s, 128 + signal, signal, region);
    }

    std::vector<std::string> told(const std::string& key = "message") {
        merge(records);
        std::vector<std::string> texts;
        for (const Json& failure : report.value("failures", Json::array())) texts.push_back(failure.at(key));
        return texts;
    }

    std::vector<Json> records{socket_record("n1", 0, {0, 1}, 4), socket_record("n2", 0, {2, 3}, 4)};
};

TEST_F(Failures, TheRankThatCrashedIsToldFromThoseThatTheLauncherKilled) {
    die(3, 8, segv, halo);
    die(2, 8.01, term, solve);
    die(0, 7.95, term, solve);  // its clock is behind
    die(1, 9, term);
    EXPECT_THAT(told(), ElementsAre("rank 3 on n2 was killed by SIGSEGV (segmentation fault) at 8.00 s, in "
                                    "\"solve/halo\"; it was the first to fail",
                                    "then ranks 0-2 on n1, n2 were killed by SIGTERM between 8.00 and 9.00 s, 2 of "
                                    "them in \"solve\", probably by the launcher"));
    Json first = report["failures"][0];
    first.erase("message");
    EXPECT_EQ(first, Json::parse(R"({"world": 0, "order": "first", "exit_status": 139, "signal": "SIGSEGV",
        "ranks": [{"rank": 3, "host": "n2", "at_s": 8.0, "path": ["solve", "halo"]}]})"));
    EXPECT_THAT(summary, HasSubstr("\nFailed    rank 3 on n2 was killed by SIGSEGV"));
}

TEST_F(Failures, ASignalToTheWholeJobBlamesNoRank) {
    for (unsigned number = 0; number < 4; ++number) die(number, 8 + 0.2 * number, term, solve);
    EXPECT_THAT(told(),
                ElementsAre("ranks 0-3 on n1, n2 were killed by SIGTERM between 8.00 and 8.60 s, in \"solve\""));
    EXPECT_EQ(report["failures"][0]["order"], "among_first");
}

TEST_F(Failures, AKillBeforeAnAbortLeavesTheOrderOpen) {
    die(0, 8, kill);
    die(2, 8.1, 6);
    EXPECT_THAT(told("order"), ElementsAre("among_first", "among_first"));
    die(2, 9, 6);
    EXPECT_THAT(told(), ElementsAre(HasSubstr("SIGKILL at 8.00 s; it was the first to fail; one sender of SIGKILL"),
                                    "then rank 2 on n2 was killed by SIGABRT (abort) at 9.00 s"));
}

TEST_F(Failures, AKillIsNamedBeforeATermThatCameInTheSameMoment) {
    die(0, 8, term);
    die(1, 8, kill);
    EXPECT_THAT(told("signal"), ElementsAre("SIGKILL", "SIGTERM"));
    EXPECT_EQ(report["failures"][0]["order"], "among_first");
}

TEST_F(Failures, NobodyIsFirstWhileAnotherEndIsUnseen) {
    die(0, 8, segv);
    rank(2)["ended"] = false;
    EXPECT_THAT(told("order"), ElementsAre("first")) << "it was seen alive afterwards";
    rank(2)["time_ns"] = 7 * second;
    EXPECT_THAT(told(), ElementsAre(HasSubstr("; a rank whose end is not known may have failed earlier")));
    EXPECT_EQ(report["failures"][0]["order"], "among_first");
}

TEST_F(Failures, WithoutAStatusOnlyTheEndIsClaimed) {
    end(1, 8, nullptr, 0, halo);
    die(0, 8.01, term);
    EXPECT_THAT(told(), ElementsAre(::testing::AllOf(HasSubstr("rank 1 on n1 ended at 8.00 s, in \"solve/halo\"; it "
                                                               "was the first to end; how is not known"),
                                                     HasSubstr("status 139 stands for SIGSEGV")),
                                    HasSubstr("then rank 0")));
    EXPECT_THAT(report["failures"][0]["signal"], IsNull());
}

TEST_F(Failures, AJobThatEndedWellHasNoneThoughItsRanksStatusIsUnknown) {
    end(1, 8, nullptr, 0, halo);
    put_job("5f0c", 0);
    EXPECT_THAT(told(), IsEmpty());
    EXPECT_THAT(summary, Not(HasSubstr("Failed")));
}

TEST_F(Failures, AProgramThatDiedInAScriptIsNotTheRanksOwnProcess) {
    end(0, 8, 0, segv, solve);
    EXPECT_THAT(told(), ElementsAre("rank 0 on n1 had a process killed by SIGSEGV (segmentation fault) at 8.00 s, in "
                                    "\"solve\"; the rank went on, and ended with status 0"));
}

TEST_F(Failures, ACrashThatItsRankOutlivedIsToldAfterALaterDeath) {
    die(2, 8, 6, halo);
    for (const auto& [status, end_s] : {std::pair{0, 1U}, {0, 9U}, {143, 8U}, {1, 9U}}) {
        end(0, 1, status, segv, solve);
        rank(0)["time_ns"] = end_s * second;
        EXPECT_THAT(told(),
                    ElementsAre("rank 2 on n2 was killed by SIGABRT (abort) at 8.00 s, in \"solve/halo\"",
                                "also, rank 0 on n1 had a process killed by SIGSEGV (segmentation fault) at 1.00 s, "
                                "in \"solve\"; the rank went on, and ended with status " +
                                    std::to_string(status)));
        EXPECT_EQ(report["failures"][1]["order"], "outlived");
    }
}

TEST_F(Failures, ACrashThatAScriptHidStillLeadsTheDeathsThatItCaused) {
    end(0, 6, 0, segv);
    die(2, 8, term);
    EXPECT_THAT(told("signal"), ElementsAre("SIGSEGV", "SIGTERM"));
    die(2, 6.5, 6);
    EXPECT_THAT(told("signal"), ElementsAre("SIGSEGV", "SIGABRT"));
    end(0, 6, 1, segv);
    die(2, 8, 6);
    EXPECT_THAT(told("signal"), ElementsAre("SIGSEGV", "SIGABRT"));
}

TEST_F(Failures, ALaunchThatOutlivedItsCrashIsToldAfterOneThatFailed) {
    records[1]["worlds"][0]["id"] = "78";
    end(0, 1, 0, segv);
    end(2, 8, 3);
    EXPECT_THAT(told("order"), ElementsAre("among_first", "outlived"));
}

TEST_F(Failures, TheOnlyRankThatFailedIsNotCalledTheFirst) {
    end(2, 8, 3);
    EXPECT_THAT(told(), ElementsAre("rank 2 on n2 ended with status 3 at 8.00 s"));
}

TEST_F(Failures, LaunchesAreToldInTheOrderInWhichTheyFailed) {
    records[1]["worlds"][0]["id"] = "78";
    for (Json& record : records) record["worlds"][0]["size"] = 2;
    rank(2)["rank"] = 0;
    rank(3)["rank"] = 1;
    records[1]["members"] = records[0]["members"];
    for (const unsigned early : {0U, 2U}) {
        for (unsigned number = 0; number < 4; ++number)
            die(number, (number / 2 == early / 2 ? 7 : 9) + 0.5 * (number % 2), number % 2 ? term : segv);
        EXPECT_THAT(told(), ElementsAre(HasSubstr("at 7.00 s; it was the first of its launch to fail"),
                                        HasSubstr("at 7.50 s"), HasSubstr("at 9.00 s"), HasSubstr("at 9.50 s")));
    }
}

TEST_F(Failures, OlderRecordsGiveTheStatusAndNoOrderBetweenNodes) {
    for (Json& record : records) record.erase("start_unix_ns");
    rank(0)["exit_status"] = rank(2)["exit_status"] = 139;
    rank(0)["time_ns"] = 7 * second;
    EXPECT_THAT(told(), ElementsAre("ranks 0,2 on n1, n2 ended with status 139 (a shell's status for SIGSEGV) "
                                    "between 7.00 and 10.0 s"));
}

TEST_F(Failures, ARegionThatTheRecordLacksIsDamage) {
    die(3, 8, segv, 2);
    merge(records);
    EXPECT_THAT(warnings("damaged_record"), HasSubstr("ending.region"));
}

TEST_F(Failures, EachRankIsToldOnceAndNoneOnItsNodeEndedBeforeTheFirst) {
    std::mt19937 random(17);
    constexpr int signals[] = {segv, kill, term, term, 6};
    constexpr double delays[] = {0, 0, 0.001, 0.1, 0.5, 2};
    for (int round = 0; round < 25; ++round) {
        double ends[4];
        for (unsigned number = 0; number < 4; ++number) {
            ends[number] = 7 + delays[random() % std::size(delays)];
            random() % 5 ? die(number, ends[number], signals[random() % std::size(signals)])
                         : end(number, ends[number], 1);
        }
        merge(records);
        std::vector<unsigned> seen;
        for (const Json& failure : report["failures"]) {
            for (const Json& one : failure["ranks"]) seen.push_back(one["rank"]);
        }
        EXPECT_THAT(seen, ::testing::UnorderedElementsAre(0, 1, 2, 3));
        ASSERT_NE(report["failures"][0]["order"], "later");
        if (report["failures"][0]["order"] != "first") continue;
        EXPECT_EQ(report["failures"][0]["ranks"].size(), 1);
        EXPECT_LE(ends[seen[0]], ends[seen[0] ^ 1]) << report["failures"];
    }
}

}  // namespace
}  // namespace jobmeter::merge::testing
