// A job that still runs, and the exports.
#include "merge/monitoring.hpp"

#include <fcntl.h>

#include <random>

#include "common/os/clock.hpp"
#include "common/os/text.hpp"
#include "common/record/job_lock.hpp"
#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

constexpr uint64_t ns_per_s = 1'000'000'000;

// The fixture's record as an agent saves it `more_s` later, after the socket has drawn `watts` in solve/halo.
Json later_save(Json record, unsigned sequence, unsigned more_s = 0, double watts = 0) {
    record["finished"] = false;
    record["sequence"] = sequence;
    record["time_ns"] = (10 + more_s) * ns_per_s;
    record["start_unix_ns"] = std::to_string(clock_ns(CLOCK_REALTIME) - (10 + more_s) * ns_per_s);
    for (const char* key : {"seconds", "own"}) record["split"][key][3] = 2 + more_s;
    for (Json& counter : record["counters"]) counter["timeline"].push_back(counter["count"]);
    Json& energy = record["counters"]["package_energy"];
    energy["count"] = energy["count"].get<uint64_t>() + static_cast<uint64_t>(watts * more_s * 0x1p32);
    for (Json& rank : record["ranks"]) {
        rank["ended"] = false;
        rank["exit_status"] = nullptr;
        rank["time_ns"] = record["time_ns"];
    }
    return record;
}

class RunningJob : public MergeTest {
protected:
    RunningJob() {
        put_job("5f0c", nullptr);
        lock = Fd(open((path() / "records/job.json").c_str(), O_RDONLY | O_CLOEXEC));
        struct flock shared {};
        shared.l_type = F_RDLCK;
        EXPECT_EQ(fcntl(lock.get(), F_OFD_SETLK, &shared), 0);
    }

    bool is_running() const { return report.at("job").at("running"); }
    const Json& recent() const { return report.at("job").at("recent"); }

    Fd lock;
};

TEST_F(RunningJob, IsNotCutShortUntilItsLockGoes) {
    put(later_save(lone_record(), 1), ".a.json");
    put_text("n1.socket0.a1.b.json", R"({"format": "jobm)");
    merge();
    EXPECT_TRUE(is_running() && !complete());
    EXPECT_THAT(report.at("warnings"), IsEmpty());
    EXPECT_THAT(summary, ::testing::AllOf(HasSubstr("RUNNING (saved"), Not(HasSubstr("INCOMPLETE"))));
    EXPECT_THAT(job("package_energy_j"), IsAbout(1500));
    lock.reset();
    merge();
    EXPECT_FALSE(is_running() || report.at("job").contains("recent"));
    EXPECT_THAT(warnings("cut_short"), HasSubstr("n1 socket 0"));
}

TEST_F(RunningJob, HasThePowerAndTheRegionOfItsLastTwoSaves) {
    for (const unsigned socket : {0U, 1U}) {
        const Json record = socket_record("n1", socket, {socket}, 2);
        put(later_save(record, 1), socket ? ".a.json" : ".b.json");
        put(later_save(record, 2, 4 + socket, 300), socket ? ".b.json" : ".a.json");
    }
    merge();
    EXPECT_THAT(recent().at("metrics").at("package_power_w"), IsAbout(600));
    EXPECT_THAT(recent().at("path"), ElementsAre("solve", "halo"));
    EXPECT_THAT(summary, ::testing::AllOf(HasSubstr("package 600 W"), HasSubstr("chiefly in solve/halo")));
}

TEST_F(RunningJob, HasTheTrueMeanPowerWheneverItsSocketsSaved) {
    std::mt19937 random(5);
    for (const bool has_earlier_step : {false, true}) {
        for (unsigned rank = 0; rank < 4; ++rank) {
            Json record = socket_record("n" + std::to_string(rank / 2), rank % 2, {rank}, 4);
            if (has_earlier_step) {
                Json earlier = record;
                earlier["id"] = "a0";
                earlier["worlds"][0]["id"] = "1";
                put(earlier);
                record["ranks"][0]["start_ns"] = record["start_ns"] = 16 * ns_per_s;
            }
            put(later_save(record, 1, rank % 2 ? 190 : 181 + random() % 8, 150), ".a.json");
        }
        merge();
        EXPECT_THAT(job("package_power_w"), IsAbout(600));
        EXPECT_EQ(report.at("steps").size(), has_earlier_step ? 2 : 1);
        for (const Json& step : report.at("steps")) EXPECT_THAT(step["metrics"]["package_power_w"], IsAbout(600));
    }
}

TEST_F(RunningJob, HasThePowerOfItsTimelineAfterASingleSave) {
    put(later_save(lone_record(), 1), ".a.json");
    merge();
    EXPECT_THAT(recent().at("metrics").at("package_power_w"), IsAbout(150));
    EXPECT_THAT(recent().at("time_s"), IsAbout(10));
}

TEST_F(RunningJob, ThatIsSuspendedHasNoPresentPower) {
    Json record = later_save(lone_record(), 1);
    record["start_unix_ns"] = std::to_string(clock_ns(CLOCK_REALTIME) - 36'010 * ns_per_s);
    put(record, ".a.json");
    merge();
    EXPECT_TRUE(is_running() && !report.at("job").contains("recent"));
    EXPECT_THAT(summary, HasSubstr("suspended (nothing saved for 10.0 h)"));
}

TEST_F(RunningJob, BetweenTwoStepsHasNoExitStatusAndHasLostNothing) {
    put(lone_record());
    Json next = later_save(lone_record(), 8);
    next.update({{"id", "b2"}, {"time_ns", ns_per_s / 5}, {"start_ns", 16 * ns_per_s}});
    next["machine"]["measured_sockets"].push_back(1);
    put(next, ".a.json");
    for (const char* name : {"n1.socket1.b2.a.json", "n1.socket1.b2.b.json"}) put_text(name, "");
    merge();
    EXPECT_TRUE(is_running());
    EXPECT_THAT(report.at("job").at("exit_status"), IsNull());
    EXPECT_THAT(report.at("warnings"), IsEmpty());
    EXPECT_THAT(job("package_energy_j"), IsAbout(1500));
}

TEST_F(RunningJob, HasNoSumsUntilAllItsRanksHaveSaved) {
    EXPECT_THAT(refusal({path()}), HasSubstr("has saved no record yet"));
    put(later_save(socket_record("n1", 0, {0}, 2), 1), ".a.json");
    merge();
    EXPECT_THAT(job("package_energy_j"), IsNull());
    EXPECT_THAT(warnings("ranks_not_saved_yet"), HasSubstr("rank 1"));
}

TEST_F(RunningJob, WhoseScriptHasJustBegunALaunchIsNotToldThatItFailed) {
    Json record = later_save(lone_record(), 1);
    record["notes"].push_back(Json::parse(R"({"kind": "launch_without_ranks", "name": "srun", "count": 1})"));
    record["worlds"][0]["launcher"] = "none";
    record["ranks"][0]["provisional"] = true;
    put(record, ".a.json");
    merge();
    EXPECT_THAT(warnings("ranks_not_saved_yet"), HasSubstr("srun"));
    EXPECT_EQ(warnings("launch_without_ranks"), "");
}

TEST_F(RunningJob, NamesANodeThatFellSilentWhateverTheClocksSay) {
    for (const unsigned rank : {0U, 1U, 2U}) {
        Json record = later_save(socket_record("n" + std::to_string(rank), 0, {rank}, 3), 1, rank == 2 ? 0 : 900, 100);
        if (rank == 1) record["start_unix_ns"] = std::to_string(clock_ns(CLOCK_REALTIME) - 86'400 * ns_per_s);
        put(record, ".a.json");
    }
    merge();
    EXPECT_THAT(warnings("silent_agent"), ::testing::AllOf(HasSubstr("n2"), Not(HasSubstr("n1"))));
    EXPECT_EQ(warnings("cut_short"), "");
    EXPECT_THAT(report.at("job"), Marks("package_energy_j"));
    EXPECT_EQ(recent().at("nodes"), 2);
}

TEST_F(RunningJob, WithoutLocksIsJudgedByItsSavesAndNotForEver) {
    lock.reset();
    put_text(record::unlocked_file_name, "");
    for (const int64_t age_s : {0, 60, -60, 3600, -3600}) {
        Json record = later_save(lone_record(), 1);
        record["start_unix_ns"] = std::to_string(clock_ns(CLOCK_REALTIME) - (10 + age_s) * int64_t{ns_per_s});
        put(record, ".a.json");
        merge();
        EXPECT_EQ(is_running(), std::abs(age_s) < 180) << age_s;
        EXPECT_THAT(summary, HasSubstr(is_running() ? "probably RUNNING" : "suspended")) << age_s;
    }
    // A watcher sees the next save, whatever time that claims.
    Watcher watcher{path(), false};
    EXPECT_FALSE(watcher.look().is_last);
    Json record = later_save(lone_record(), 2, 5, 100);
    record["start_unix_ns"] = "1000";
    put(record, ".b.json");
    EXPECT_THAT(watcher.look().text, HasSubstr("probably RUNNING"));
}

TEST(JobLock, IsTrustedOnlyWhereOtherHostsSeeIt) {
    const auto is_coherent = [](const std::string& rest) {
        return record::has_coherent_locks("36 25 0:47 / /work rw,relatime shared:7 - " + rest);
    };
    for (const char* rest : {"xfs /dev/sda1 rw", "lustre 10.0.0.1@o2ib:/work rw,flock,lazystatfs", "gpfs work rw",
                             "nfs4 server:/work rw,vers=4.2,local_lock=none"})
        EXPECT_TRUE(is_coherent(rest)) << rest;
    for (const char* rest : {"lustre 10.0.0.1@o2ib:/work rw,localflock", "beegfs beegfs_nodev rw", "fuse.sshfs a:b rw",
                             "nfs server:/work rw,vers=3,nolock,local_lock=all", ""})
        EXPECT_FALSE(is_coherent(rest)) << rest;
}

TEST_F(RunningJob, IsWatchedByReadingOnlyWhatChanged) {
    constexpr unsigned nodes = 12;
    const auto save = [&](unsigned node, unsigned sequence) {
        put(later_save(socket_record("n" + std::to_string(node), 0, {node}, nodes), sequence, sequence, 100),
            sequence % 2 ? ".a.json" : ".b.json");
    };
    Watcher watcher{path(), true};
    EXPECT_TRUE(watcher.look().nothing_yet);
    for (unsigned node = 0; node < nodes; ++node) save(node, 1);
    EXPECT_EQ(watcher.look().records_read, nodes);
    EXPECT_FALSE(watcher.look().is_news);
    save(3, 2);
    const Watcher::Look look = watcher.look();
    EXPECT_TRUE(look.is_news && !look.is_last && look.records_read == 1);
    EXPECT_THAT(Json::parse(look.text)["job"]["metrics"]["package_energy_j"], IsAbout(nodes * 1600.0 + 100));
    put_job();
    merge();
    EXPECT_EQ(watcher.look().text, read_file(path() / "report.json"));
    EXPECT_TRUE(watcher.look().is_last);
}

// By the text before the value.
std::map<std::string, double> samples_in(const std::string& text) {
    std::map<std::string, double> samples;
    for (const std::string_view line : split(text, '\n')) {
        if (line.empty() || line[0] == '#') continue;
        const size_t space = line.rfind(' ');
        EXPECT_TRUE(samples.emplace(line.substr(0, space), leading_real(line.substr(space))).second) << line;
    }
    return samples;
}

TEST_F(RunningJob, HasCountersThatNeverFall) {
    std::mt19937 random(17);
    std::array<unsigned, 3> sequences{};
    std::map<std::string, double> highest;
    for (int round = 0; round < 25; ++round) {
        const unsigned node = round < 3 ? round : random() % 3, sequence = ++sequences[node];
        const std::string host = "n" + std::to_string(node), suffix = sequence % 2 ? ".a.json" : ".b.json";
        const bool is_torn = sequence > 1 && random() % 3 == 0;
        put(later_save(socket_record(host, 0, {node}, 3), sequence, sequence, 100), suffix);
        if (is_torn) {
            put_text(host + ".socket0.a1" + suffix, random() % 2 ? "" : "{");
            --sequences[node];
        }
        const auto samples = samples_in(export_for_prometheus(path()));
        for (const auto& [series, value] : highest) EXPECT_GE(samples.at(series), value) << series;
        for (const auto& [series, value] : samples) {
            if (series.find("_total{") != std::string::npos) highest[series] = value;
        }
    }
    EXPECT_TRUE(highest.contains(R"(jobmeter_package_energy_joules_total{run="5f0c",host="n2",socket="0"})"));
}

class Export : public MergeTest {
protected:
    void archive(const std::map<std::string, std::string>& given = {{"jobId", "7.server"}}) {
        empty_keys = export_for_clustercockpit(path(), path() / "archive", given);
        meta = Json::parse(read_file(path() / "archive/meta.json"));
        data = Json::parse(read_file(path() / "archive/data.json"));
    }

    // 100 W for 4 s, and then 200 W for 4 s and 150 W for 2 s.
    static Json timed_record(const std::string& host, unsigned socket, unsigned rank, unsigned ranks) {
        Json record = socket_record(host, socket, {rank}, ranks);
        record["start_unix_ns"] = "1700000000500000000";
        record["timeline"]["step_ns"] = 2 * ns_per_s;
        record["timeline"]["columns"] = std::vector{0, 0, 2, 2, 3};
        for (const double watts : {100, 100, 200, 200, 150})
            record["counters"]["package_energy"]["timeline"].push_back(2 * watts * 0x1p32);
        return record;
    }

    Json meta, data;
    std::vector<std::string> empty_keys;
};

TEST_F(Export, ForPrometheusHasNoSampleOfWhatWasNotMeasured) {
    Json second_node = socket_record("n2", 0, {1}, 2);
    set_unavailable(second_node, "dram_energy", "no such domain", "none");
    merge({socket_record("n1", 0, {0}, 2), second_node});
    const std::string text = export_for_prometheus(path());
    const auto samples = samples_in(text);
    EXPECT_NEAR(samples.at(R"(jobmeter_dram_energy_joules_total{run="5f0c",host="n1",socket="0"})"), 150, 0.01);
    EXPECT_NEAR(samples.at(R"(jobmeter_job_package_power_watts{run="5f0c"})"), 300, 0.01);
    EXPECT_EQ(samples.at(R"(jobmeter_region_calls{run="5f0c",region="solve/halo",kind="marker",depth="2"})"), 8);
    for (const char* absent : {R"(dram_energy_joules_total{run="5f0c",host="n2")", "job_dram", "flops", "recent"})
        EXPECT_THAT(text, Not(HasSubstr(absent)));
}

TEST_F(Export, ForPrometheusKeepsAnyNamesApart) {
    Json record = lone_record();
    set_regions(record, {"\xff", "\\xff", "a\"\n\x1b", "\n"});
    merge({record});
    const std::string text = export_for_prometheus(path());
    samples_in(text);
    EXPECT_THAT(text, ::testing::AllOf(HasSubstr(R"(region="a\"\n\\x1b")"), HasSubstr(R"(region="\n")"),
                                       HasSubstr(R"(namesake="2")"), Not(HasSubstr("\x1b"))));
}

TEST_F(Export, ForClusterCockpitHasTheTimelineOfEachNodeAndSocket) {
    for (const unsigned socket : {0U, 1U}) put(timed_record("n1", socket, socket, 3));
    Json other = timed_record("n2", 0, 2, 3);
    other["machine"]["job_cpus"] = 4;
    put(other);
    put_job("5f0c", 3);
    archive({{"jobId", "7.server"}, {"user", "u1"}});
    EXPECT_EQ(meta["jobId"].dump() + meta["startTime"].dump() + meta["duration"].dump(),
              "7"
              "1700000000"
              "10");
    EXPECT_EQ(meta["jobState"].dump() + meta["shared"].dump() + meta["user"].dump(), R"("failed""multi_user""u1")");
    EXPECT_THAT(empty_keys, ElementsAre("cluster", "subCluster"));
    const Json& power = data["cpu_power"];
    EXPECT_EQ(power["node"]["timestep"], 2);
    EXPECT_THAT(power["node"]["series"][0]["data"], ElementsAre(200, 200, 400, 400, 300));
    EXPECT_EQ(power["socket"]["series"][1]["id"], "1");
    EXPECT_EQ(meta["statistics"]["cpu_power"].dump(), R"({"avg":225,"max":400,"min":100,"unit":{"base":"W"}})");
    // Two ranks of 9 s each on 16 CPUs, in 10 s.
    EXPECT_THAT(data["cpu_user"]["node"]["series"][0]["data"], ElementsAre(IsAbout(11.25)));
    for (const char* unmeasured : {"flops_any", "mem_used", "cpu_load", "mem_bw", "net_bw"})
        EXPECT_FALSE(data.contains(unmeasured) || meta["statistics"].contains(unmeasured)) << unmeasured;
}

TEST_F(Export, ForClusterCockpitMarksThatItsMemoryIsThePeak) {
    Json record = timed_record("n1", 0, 0, 1);
    record["ranks"][0]["usage"] = {
        {"cpus", "0"}, {"threads", 1}, {"busy_threads", 1}, {"max_rss_bytes", 2'000'000'000}};
    merge({record});
    archive();
    EXPECT_THAT(meta["statistics"]["mem_used"]["max"], IsAbout(2));
    EXPECT_EQ(meta["metaData"]["jobmeterEstimated"], "mem_used");
    EXPECT_THAT(meta["metaData"].value("jobmeterNote.mem_used", ""), HasSubstr("peak"));
}

TEST_F(Export, ForClusterCockpitHasTheRanksFiguresOfEachLaunch) {
    Json large = timed_record("n1", 0, 0, 1), small = large;
    large["ranks"][0]["usage"] = {{"cpus", "0"}, {"max_rss_bytes", 8'000'000'000}};
    small.update({{"id", "b2"}, {"start_ns", 19 * ns_per_s}});
    small["worlds"][0]["id"] = "78";
    small["ranks"][0].update({{"start_ns", small["start_ns"]},
                              {"cpu_ns", 2 * ns_per_s},
                              {"usage", {{"cpus", "0"}, {"max_rss_bytes", 2'000'000'000}}}});
    merge({large, small});
    archive();
    EXPECT_EQ(data["mem_used"]["node"]["timestep"], 2);
    EXPECT_EQ(data["mem_used"]["node"]["series"][0]["data"].dump(), "[8,8,8,8,8,null,null,2,2,2,2,2]");
    EXPECT_EQ(data["mem_used"]["node"]["series"][0]["statistics"].dump(), R"({"avg":5,"max":8,"min":2})");
    // 9 s and then 2 s of CPU time, each in 10 s on 8 CPUs.
    EXPECT_EQ(data["cpu_user"]["node"]["series"][0]["statistics"].dump(), R"({"avg":6.875,"max":11.25,"min":2.5})");
}

TEST_F(Export, ForClusterCockpitHasNullWhereANodeWasNotMeasured) {
    Json again = timed_record("n1", 0, 0, 1);
    again.update({{"id", "b2"}, {"start_ns", 19 * ns_per_s}});
    again["worlds"][0]["id"] = "78";
    again["ranks"][0]["start_ns"] = again["start_ns"];
    merge({timed_record("n1", 0, 0, 1), again});
    archive();
    EXPECT_EQ(data["cpu_power"]["node"]["series"][0]["data"].dump(),
              "[100,100,200,200,150,null,null,100,100,200,200,150]");
    EXPECT_THAT(meta["statistics"]["cpu_power"]["avg"], IsAbout(150));
}

TEST_F(Export, ForClusterCockpitInventsNoNumberAndNoStart) {
    merge({lone_record()});
    EXPECT_THROW(archive({}), Error);
    EXPECT_THROW(archive(), Error);
    EXPECT_FALSE(std::filesystem::exists(path() / "archive"));
}

TEST_F(Export, OfTheReportsToAnotherFolderReplacesNoOtherRuns) {
    put(lone_record());
    const RunFolder other;
    EXPECT_THROW(write_reports({path()}, {.output = other.path()}), Error);
    write_reports({path()}, {.output = other.path() / "new/deeper"});
    EXPECT_EQ(all_reports() + other.all_reports(), "");
    merge();
    EXPECT_EQ(read_file(other.path() / "new/deeper/report.json"), read_file(path() / "report.json"));
}

}  // namespace
}  // namespace jobmeter::merge::testing
