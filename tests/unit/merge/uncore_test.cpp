#include "common/protocol/controls.hpp"
#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

class Uncore : public MergeTest {
protected:
    // Shaped like the memory reads: 10 s at 100 counts a second outside, 400 in solve and 200 in halo, times `factor`.
    static void add_counter(Json& record, const std::string& name, unsigned scale, double factor) {
        const double rate = 100 * factor * scale;
        record["counters"][name] = steady_counter(scale, {4, 0, 4, 2}, {rate, 0, 4 * rate, 2 * rate});
    }

    // A die of one row and four columns, whose first and last CHAs count this, left and right.
    static Json mesh_record(const std::string& host, unsigned rank, std::array<int, 2> first, std::array<int, 2> last) {
        Json record = socket_record(host, 0, {rank}, rank + 1);
        double factor = 0;
        for (const char* way : {"up", "down", "left", "right", "odd_left", "odd_right"}) {
            add_counter(record, std::string{"mesh_"} + way, 32, ++factor);
        }
        record["mesh"] = Json::parse(R"({"capid6": "0xf", "scale": 32,
            "layout": {"rows": 1, "columns": 4, "memory_controllers": [[0, 1]]},
            "chas": [{"cha": 0, "row": 0, "column": 0}, {"cha": 1, "row": 0, "column": 3}]})");
        record["mesh"]["chas"][0]["counts"] = std::vector{1, 2, first[0], first[1]};
        record["mesh"]["chas"][1]["counts"] = std::vector{3, 4, last[0], last[1]};
        return record;
    }
    static constexpr int bytes_per_factor = 2400 * 32;

    const Json& mesh(size_t socket = 0) const { return report["sockets"][socket]["mesh"]; }
};

TEST_F(Uncore, ASocketsEventIsAnIntegerMetricInEveryOutput) {
    Json record = lone_record();
    add_counter(record, "event:read_cas", 1, 1);
    add_counter(record, "event:never", 1, 0);
    merge({record});
    EXPECT_EQ(job("read_cas").dump(), "2400");
    EXPECT_EQ(job("never"), 0);
    EXPECT_EQ(in_region({"solve"}, "read_cas"), 2000);
    EXPECT_EQ(report["sockets"][0]["metrics"]["read_cas"], 2400);
    EXPECT_FALSE(report["ranks"][0]["metrics"].contains("read_cas"));
    EXPECT_EQ(table("report.csv")[1]["exclusive_read_cas"], "1600");
    EXPECT_THAT(summary, ::testing::ContainsRegex("read_cas\n.*\n  halo +0 +400\n"));
}

TEST_F(Uncore, AnEventThatASocketLacksIsNullForTheJob) {
    Json record = socket_record("n1", 0, {0}, 2), other = socket_record("n2", 0, {1}, 2);
    add_counter(record, "event:read_cas", 1, 1);
    set_unavailable(other, "event:read_cas", "no free counter", "ask for fewer");
    merge({record, other});
    EXPECT_THAT(job("read_cas"), IsNull());
    EXPECT_EQ(report["job"]["partial"]["read_cas"]["sum"], 2400);
    EXPECT_THAT(reasons("read_cas"), ElementsAre("no free counter"));
}

TEST_F(Uncore, ACoresEventBelongsToRanksAndRegionsAndMayBeZero) {
    Json record = socket_record("n1", 0, {0, 1}, 2);
    set_core(record, "none", 0, {{"cycles", "event:misses", "event:never"}}, {second, second, 1000, 70, 0});
    for (Json& rank : record["ranks"]) add_reading(rank["regions"][0], 1, 6 * second, 0, {second, second, 600, 50, 0});
    merge({record});
    EXPECT_EQ(job("misses"), 140);
    EXPECT_EQ(job("never"), 0);
    EXPECT_EQ(report["job"]["exclusive"]["misses"], 40);
    EXPECT_EQ(in_region({"solve"}, "misses"), 100);
    EXPECT_EQ(table("ranks.csv")[1]["misses"], "50");
    EXPECT_FALSE(report["sockets"][0]["metrics"].contains("misses"));
}

TEST_F(Uncore, EveryColumnOfTheCsvFilesIsAReservedName) {
    merge({mesh_record("n1", 0, {5000, 0}, {5000, 0})});
    for (const char* file : {"report.csv", "ranks.csv"}) {
        const CsvRow row = table(file).at(0);
        for (const auto& [column, cell] : row) EXPECT_TRUE(is_reserved_name(column)) << column;
    }
    EXPECT_FALSE(is_reserved_name("read_cas"));
}

TEST_F(Uncore, ARecordWhoseEventWouldBreakAReportIsDamaged) {
    for (const char* name : {"a,b", "event:a,b", "event:"}) {
        Json record = lone_record();
        add_counter(record, name, 1, 1);
        put(record);
        EXPECT_THAT(refusal({path()}), HasSubstr("letters, digits and underscores")) << name;
    }
}

TEST_F(Uncore, TheEdgeColumnsTellWhichColumnsAreMirrored) {
    merge({mesh_record("n1", 0, {5000, 0}, {7000, 10})});
    EXPECT_EQ(mesh()["mirrored_columns"], "odd");
    EXPECT_EQ(job("mesh_left_bytes"), (3 + 6) * bytes_per_factor);
    EXPECT_EQ(in_region({"solve", "halo"}, "mesh_right_bytes"), (4 + 5) * bytes_per_factor / 6);
    EXPECT_EQ(mesh()["chas"][1]["mesh_right_bytes"], 7000 * 32);
    EXPECT_EQ(mesh()["chas"][1]["mesh_down_bytes"], 4 * 32);
    EXPECT_THAT(report["job"], Not(Marks("mesh_left_bytes")));

    Json record = mesh_record("n1", 0, {0, 5000}, {10, 7000});
    add_counter(record, "mesh_odd_left", 32, 7);
    merge({record});
    EXPECT_EQ(mesh()["mirrored_columns"], "even");
    EXPECT_EQ(job("mesh_left_bytes"), (4 + 7) * bytes_per_factor);
    EXPECT_EQ(mesh()["chas"][0]["mesh_left_bytes"], 5000 * 32);
}

TEST_F(Uncore, LeftAndRightAreEstimatedWhereTheCountsDoNotDecide) {
    merge({mesh_record("n1", 0, {5000, 3000}, {7000, 10})});
    EXPECT_THAT(mesh()["mirrored_columns"], IsNull());
    EXPECT_EQ(job("mesh_left_bytes"), (3 + 5) * bytes_per_factor);
    EXPECT_THAT(region({"solve"}), Marks("mesh_right_bytes"));
    EXPECT_THAT(region({"solve"}), Not(Marks("mesh_up_bytes")));
}

TEST_F(Uncore, AnIdleSocketGoesByTheOthersOfItsKind) {
    merge({mesh_record("n1", 0, {5000, 0}, {7000, 0}), mesh_record("n2", 1, {0, 0}, {0, 0})});
    EXPECT_EQ(mesh(1)["mirrored_columns"], "odd");
}

TEST_F(Uncore, ADieOfUnknownLayoutHasCountsButNoPlaces) {
    Json record = mesh_record("n1", 0, {5000, 0}, {7000, 0});
    record["mesh"]["layout"] = nullptr;
    record["mesh"]["why_no_layout"] = CsvRow{{"reason", "not published"}, {"remedy", "none"}};
    record["counters"]["mesh_up"]["unconfirmed"] = true;
    merge({record});
    EXPECT_EQ(mesh()["why_no_layout"]["reason"], "not published");
    EXPECT_THAT(mesh()["chas"][0]["row"], IsNull());
    EXPECT_THAT(report["job"], Marks("mesh_left_bytes"));
    EXPECT_THAT(report["job"], Marks("mesh_up_bytes"));
}

TEST_F(Uncore, AFrequencyOutsideTheRequestIsWarnedOfOnlyOnSocketsWithRanks) {
    const auto asking = [](Json record, double hertz) {
        record["machine"]["requested_uncore_min_hz"] = record["machine"]["requested_uncore_max_hz"] = hertz;
        record["machine"]["uncore_min_hz"] = record["machine"]["uncore_max_hz"] = hertz;
        return record;
    };
    merge({asking(lone_record(), 1.62e9), asking(socket_record("n1", 1, {}, 1), 2e9)});
    EXPECT_EQ(warnings("uncore_frequency_differs"), "");
    merge({asking(lone_record(), 2e9)});
    EXPECT_EQ(report["sockets"][0]["requested_uncore_max_hz"], 2e9);
    EXPECT_THAT(summary, HasSubstr("asked for 2.00 GHz, achieved 1.60 GHz"));
    EXPECT_THAT(warnings("uncore_frequency_differs"),
                HasSubstr("n1 socket 0 ran at 1.60 GHz where 2.00 GHz was asked"));
}

TEST_F(Uncore, CoresThatStopBelowTheRequestAreReportedAtWhatTheyAchieved) {
    Json record = lone_record();
    for (const char* key : {"core_min_hz", "core_max_hz"})
        record["machine"][key] = record["machine"][requested(key)] = 2.8e9;
    merge({record});
    EXPECT_THAT(summary, HasSubstr("asked for 2.80 GHz, what it achieved was not measured"));
    EXPECT_EQ(warnings("core_frequency_differs"), "");

    Json rounded = record;
    rounded["machine"]["core_min_hz"] = rounded["machine"]["core_max_hz"] = 2.5e9;
    merge({rounded});
    EXPECT_THAT(summary, HasSubstr("asked for 2.80 GHz, set to 2.50 GHz"));
    EXPECT_THAT(warnings("core_frequency_differs"), HasSubstr("under limits of 2.50 GHz"));

    set_core(record, "none", 0, {{"cycles", "ref_cycles"}}, {second, second, 2'200'000'000, 2'000'000'000});
    record["core_plans"][0]["nominal_hz"] = 2e9;
    merge({record});
    EXPECT_EQ(report["sockets"][0]["achieved_core_frequency_hz"], 2.2e9);
    EXPECT_THAT(summary, HasSubstr("asked for 2.80 GHz, achieved 2.20 GHz"));
    EXPECT_THAT(warnings("core_frequency_differs"), HasSubstr("ran at 2.20 GHz where 2.80 GHz was asked"));
}

TEST_F(Uncore, APowerCapHasHeldUnlessItIsExceeded) {
    Json record = lone_record();
    record["machine"]["requested_power_limit_w"] = 200;
    merge({record});
    EXPECT_THAT(summary, HasSubstr("asked for at most 200.0 W a socket, achieved 150.0 W"));
    EXPECT_EQ(warnings("power_cap_exceeded"), "");
    record["machine"]["requested_power_limit_w"] = 140;
    merge({record});
    EXPECT_EQ(report["sockets"][0]["requested_power_limit_w"], 140);
    EXPECT_THAT(warnings("power_cap_exceeded"), HasSubstr("at 150.0 W where at most 140.0 W was asked"));
}

}  // namespace
}  // namespace jobmeter::merge::testing
