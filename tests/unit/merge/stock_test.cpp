#include <numeric>
#include <random>

#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

using Stock = MergeTest;

Json provisional_record(const std::string& host) {
    Json record = socket_record(host, 0, {0}, 1);
    record["id"] = "0f";
    record["worlds"] = Json::parse(R"([{"id": "outer", "size": 1, "launcher": "none", "provisional": true}])");
    record["ranks"][0]["provisional"] = true;
    return record;
}

// Another world on the socket of lone_record(), under a leader of its own.
Json second_world(uint64_t start_s) {
    Json record = lone_record();
    record["id"] = "b2";
    record["worlds"][0]["id"] = "78";
    record["start_ns"] = start_s * second;
    set_regions(record, {"later"});
    return record;
}

TEST_F(Stock, RanksWithoutARecordAreNamedAndMakeEveryTotalNull) {
    merge({socket_record("n1", 0, {0, 4}, 6)});
    EXPECT_FALSE(complete());
    EXPECT_THAT(warnings("missing_ranks"), HasSubstr("no record of ranks 1-3, 5; "));
    EXPECT_THAT(job("package_energy_j"), IsNull());
    EXPECT_THAT(job("cpu_time_s"), IsNull());
    EXPECT_THAT(in_region({"solve"}, "memory_bytes"), IsNull());
    EXPECT_EQ(report["job"]["partial"]["package_energy_j"]["sum"], 1500);
    EXPECT_EQ(in_region({"solve"}, "time_s"), 6);
    EXPECT_THAT(report["job"]["exit_status"], IsNull());
}

TEST_F(Stock, AMeasuredSocketWithoutARecordCostsTheSocketsTotalsButNotTheRanks) {
    Json record = lone_record();
    record["machine"]["measured_sockets"] = {0, 1};
    merge({record});
    EXPECT_FALSE(complete());
    EXPECT_THAT(job("package_energy_j"), IsNull());
    EXPECT_THAT(reasons("package_energy_j"), ElementsAre(HasSubstr("n1 socket 1")));
    EXPECT_EQ(job("cpu_time_s"), 9);
}

TEST_F(Stock, ARunCutShortKeepsItsFiguresFromTheNewerCheckpoint) {
    Json older = lone_record(), newer = lone_record();
    older["finished"] = newer["finished"] = false;
    older["counters"]["package_energy"]["count"] = 1;
    newer["sequence"] = 8;
    put(newer, ".a.json");
    put(older, ".b.json");
    merge();
    EXPECT_FALSE(complete());
    EXPECT_EQ(job("package_energy_j"), 1500);
    EXPECT_THAT(report["job"]["estimated"], IsEmpty());
    EXPECT_THAT(warnings("cut_short"), HasSubstr("n1 socket 0"));

    put_text("n1.socket0.a1.b.json", "{\"torn");
    merge();
    EXPECT_EQ(job("package_energy_j"), 1500);
    EXPECT_THAT(warnings("damaged_record"), IsEmpty());
}

TEST_F(Stock, TotalsAreEstimatedWhenOneAgentStoppedLongBeforeTheOthers) {
    Json stopped = socket_record("n2", 0, {1}, 2);
    stopped["finished"] = false;
    stopped["time_ns"] = 2 * second;
    merge({socket_record("n1", 0, {0}, 2), stopped});
    EXPECT_THAT(report["job"], Marks("package_energy_j"));
}

TEST_F(Stock, TheOuterCommandIsARankOnlyIfThereIsNoOther) {
    merge({provisional_record("login")});
    EXPECT_TRUE(complete());
    EXPECT_EQ(report["ranks"][0]["host"], "login");

    Json script = provisional_record("login");
    script["ranks"][0]["regions"].clear();
    merge({script, lone_record()});
    EXPECT_TRUE(complete());
    EXPECT_EQ(report["job"]["nodes"], 2);
    EXPECT_EQ(report["job"]["ranks"], 1);
    EXPECT_EQ(job("package_energy_j"), 3000);
    EXPECT_THAT(in_region({"solve"}, "package_energy_j"), IsAbout(1100));
}

TEST_F(Stock, RegionsOfADroppedScriptGoToTheUnmarkedPart) {
    Json record = lone_record();
    const Json script = provisional_record("n1");
    record["worlds"].push_back(script["worlds"][0]);
    record["members"].push_back({1, 0});
    record["ranks"][0]["regions"].clear();
    record["ranks"].push_back(script["ranks"][0]);
    record["ranks"][1]["world"] = 1;
    merge({record});
    EXPECT_TRUE(complete());
    EXPECT_THAT(report["regions"], IsEmpty());
    EXPECT_EQ(report["sockets"][0]["ranks"], Json::array({0}));
    EXPECT_THAT(report["job"]["exclusive"]["package_energy_j"], IsAbout(1500));
}

TEST_F(Stock, ABypassedLauncherDoesNotPassForASerialProgram) {
    Json script = provisional_record("n1");
    script["notes"] = Json::parse(R"([{"kind": "launcher_bypassed", "name": "mpiexec.hydra", "count": 1}])");
    merge({script});
    EXPECT_FALSE(complete());
    EXPECT_THAT(job("package_energy_j"), IsNull());
    EXPECT_THAT(warnings("launcher_bypassed"), HasSubstr("jobmeter exec"));
}

TEST_F(Stock, RanksAdoptedBehindABypassedLauncherAreCompleteButWarnedOf) {
    Json record = lone_record();
    record["notes"] = Json::parse(R"([{"kind": "launcher_bypassed", "name": "mpiexec.hydra", "count": 1}])");
    merge({record});
    EXPECT_TRUE(complete());
    EXPECT_THAT(warnings("launcher_bypassed"), HasSubstr("no core counters; put jobmeter after the launcher"));
}

TEST_F(Stock, AProgramThatCanSpawnIsCompleteOnlyWhereSomethingShowsThatItDidNot) {
    struct Case {
        std::vector<std::string> notes, regions;
        std::string warning;
    };
    for (const Case& one :
         {Case{{"can_spawn"}, {"solve"}, "spawns_unseen"}, Case{{"can_spawn", "spawns_watched"}, {"solve"}, ""},
          Case{{"can_spawn"}, {"MPI_Init_thread"}, ""},
          Case{{"can_spawn"}, {"MPI_Init", "MPI_Comm_spawn_multiple"}, "spawned_ranks"},
          Case{{}, {"MPI_Init", "MPI_Comm_spawn"}, "spawned_ranks"},
          Case{{"spawns_watched", "launcher_spawned"}, {"solve"}, "spawned_ranks"},
          Case{{"launcher_spawned", "was_spawned"}, {"solve"}, ""}}) {
        Json record = lone_record();
        set_regions(record, one.regions);
        for (const std::string& kind : one.notes)
            record["notes"].push_back({{"kind", kind}, {"name", "77"}, {"count", 1}});
        merge({record});
        EXPECT_EQ(complete(), one.warning.empty());
        for (const char* kind :
             {"spawns_unseen", "spawned_ranks", "can_spawn", "spawns_watched", "launcher_spawned", "was_spawned"})
            EXPECT_EQ(warnings(kind).empty(), kind != one.warning) << kind;
    }
}

TEST_F(Stock, ANodeAgentThatWasPassedOverIsNamedWithCauseAndRemedy) {
    Json record = lone_record();
    record["notes"] = Json::parse(R"([{"kind": "node_agent_passed_over", "name": "it is 0.0.9", "count": 1}])");
    merge({record});
    EXPECT_THAT(warnings("node_agent_passed_over"), HasSubstr("it is 0.0.9; install the agent of this release"));
}

TEST_F(Stock, CoreCountersThatWereOnForLittleOfTheCpuTimeAreNull) {
    Json record = lone_record();
    set_core(record, "none", 0, {{"cycles", "instructions"}}, {second / 100, second / 100, 1000, 2000});
    merge({record});
    EXPECT_THAT(job("cycles"), IsNull());
    EXPECT_THAT(reasons("cycles"), Contains(HasSubstr("setuid")));
    record["ranks"][0]["cpu_ns"] = second / 20;
    merge({record});
    EXPECT_EQ(job("cycles"), 1000);
}

TEST_F(Stock, WorldsInTurnAddUpAndTheirRanksStayDistinct) {
    merge({lone_record(), second_world(15)});
    EXPECT_TRUE(complete());
    EXPECT_EQ(job("time_s"), 20);
    EXPECT_EQ(job("package_energy_j"), 3000);
    EXPECT_EQ(report["sockets"].size(), 1);
    EXPECT_EQ(report["ranks"][1]["world"], 1);
    EXPECT_EQ(in_region({"later"}, "time_max_world"), 1);
    EXPECT_EQ(table("ranks.csv").back()["world"], "1");
    EXPECT_EQ(report["job"]["exclusive"]["time_s"], 9);
}

TEST_F(Stock, TimeThatTwoRecordsCoverIsCountedOnce) {
    Json inside = second_world(6);
    inside["time_ns"] = 5 * second;
    merge({lone_record(), inside});
    EXPECT_EQ(job("time_s"), 10);
    EXPECT_EQ(job("package_energy_j"), 1500);
    EXPECT_THAT(in_region({"later"}, "package_energy_j"), IsNull());
    EXPECT_THAT(region({"solve"}), Marks("package_energy_j"));
    EXPECT_THAT(warnings("overlapping_records"), HasSubstr("n1 socket 0"));

    merge({second_world(12)});
    EXPECT_EQ(job("time_s"), 17);
    EXPECT_THAT(job("package_energy_j"), IsNull());
}

TEST_F(Stock, ClocksOfDifferentBootsAreNeverCompared) {
    Json rebooted = second_world(6);
    rebooted["machine"]["boot_id"] = "c";
    merge({lone_record(), rebooted});
    EXPECT_EQ(job("package_energy_j"), 3000);
}

TEST_F(Stock, ARankThatAppearsAgainAloneIsNamedAndCostsNoFigure) {
    merge({socket_record("n1", 0, {0, 1, 1}, 2), socket_record("n2", 0, {1}, 2)});
    EXPECT_FALSE(complete());
    EXPECT_THAT(warnings("ambiguous_ranks"), HasSubstr("ranks 1"));
    EXPECT_EQ(report["ranks"].size(), 4);
    EXPECT_EQ(job("package_energy_j"), 3000);
}

TEST_F(Stock, LaunchesWithOneIdAreToldApartHoweverTheirLeadersCameAndWent) {
    std::mt19937 random(5);
    for (int round = 0; round < 20; ++round) {
        const unsigned launches = 2 + random() % 3, hosts = 1 + random() % 3, each = 1 + random() % 3;
        std::vector<Json> records;
        for (unsigned host = 0; host < hosts; ++host) {
            std::vector<unsigned> ranks(each);
            std::iota(ranks.begin(), ranks.end(), host * each);
            for (unsigned launch = 0; launch < launches; ++launch) {
                Json next = socket_record("n" + std::to_string(host), 0, ranks, hosts * each);
                next["id"] = std::to_string(random());
                next["start_ns"] = 20 * second * launch;
                if (launch == 0 || random() % 2) {
                    records.push_back(next);
                    continue;
                }
                Json& same_leader = records.back();
                const size_t world = same_leader["worlds"].size();
                next["worlds"][0]["id"] = "77~" + std::to_string(world + 1);
                same_leader["worlds"].push_back(next["worlds"][0]);
                for (Json& rank : next["ranks"]) {
                    rank["world"] = world;
                    same_leader["ranks"].push_back(rank);
                    same_leader["members"].push_back(Json::array({world, rank["rank"]}));
                }
            }
        }
        std::filesystem::remove_all(path() / "records");
        std::filesystem::create_directory(path() / "records");
        merge(records);
        ASSERT_TRUE(complete()) << report["warnings"];
        ASSERT_EQ(report["job"]["worlds"].size(), launches);
        ASSERT_EQ(report["ranks"].size(), launches * hosts * each);
    }
}

TEST_F(Stock, FoldersOfOneRunAreJoinedAndTheSameRecordCountsOnce) {
    const RunFolder copied;
    put(socket_record("n1", 0, {0}, 2));
    copied.put(socket_record("n1", 0, {0}, 2));
    copied.put(socket_record("n2", 0, {1}, 2));
    EXPECT_THAT(write_reports({path(), copied.path()}), HasSubstr("there twice count once: n1 socket 0"));
    EXPECT_EQ(table("report.csv")[0]["package_energy_j"], "3000.0");
    EXPECT_FALSE(std::filesystem::exists(copied.path() / "report.json"));
}

TEST_F(Stock, DifferentRunsAreNeverAdded) {
    Json foreign = socket_record("n2", 0, {1}, 2);
    foreign["run"] = "beef";
    const RunFolder other;
    other.put(foreign);
    put(lone_record());
    put_job();
    EXPECT_THAT(refusal({path(), other.path()}), HasSubstr("belong to different runs"));
    other.put_job("beef");
    EXPECT_THAT(refusal({path(), other.path()}), HasSubstr("belong to different runs"));

    merge({foreign});
    EXPECT_EQ(job("package_energy_j"), 1500);
    EXPECT_THAT(warnings("foreign_record"), HasSubstr("n2.socket0.a1.json"));
}

TEST_F(Stock, TheExitStatusIsTheLaunchersOrElseThatOfTheLowestRankThatFailed) {
    Json record = socket_record("n1", 0, {2, 1, 0}, 3);
    record["ranks"][0]["exit_status"] = 139;
    record["ranks"][1]["exit_status"] = 7;
    put_job("5f0c", nullptr);
    merge({record});
    EXPECT_EQ(report["job"]["exit_status"], 7);
    put_job("5f0c", 1);
    merge();
    EXPECT_EQ(report["job"]["exit_status"], 1);
}

TEST_F(Stock, FoldersWithNothingToMergeAreEachRefusedByName) {
    EXPECT_THAT(refusal({path() / "nowhere"}), HasSubstr("nowhere: No such file or directory"));
    EXPECT_THAT(refusal({path()}), HasSubstr(path().string() + " holds no records"));
    put_job();
    EXPECT_THAT(refusal({path()}), HasSubstr("no rank was measured"));
    EXPECT_THAT(refusal({path()}), HasSubstr("mpirun ... jobmeter exec -o DIR -- ./app"));
    put_text("n1.socket0.a1.json", "");
    EXPECT_THAT(refusal({path()}), HasSubstr("n1.socket0.a1.json is empty"));
}

}  // namespace
}  // namespace jobmeter::merge::testing
