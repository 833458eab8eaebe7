#include <numeric>

#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

class Page : public MergeTest {
protected:
    // Steps of 4 s, of which the last is 2 s; the package takes 100, 200 and 150 W in them.
    static Json with_timeline(Json record) {
        record["timeline"] = Json::parse(R"({"step_ns": 4000000000, "columns": [0, 2, 3]})");
        for (Json& counter : record["counters"]) {
            const std::vector<double> shares = counter["shares"];
            counter["timeline"] = std::vector{shares[0], shares[2], shares[3]};
        }
        return record;
    }

    Json data() const {
        const std::string page = read_file(path() / "report.html"), opening = "application/json\">";
        const size_t start = page.find(opening) + opening.size();
        return Json::parse(page.substr(start, page.find('<', start) - start));
    }
};

TEST_F(Page, TimelineCsvHasEachStepsRatesAndRegion) {
    Json record = with_timeline(lone_record());
    record["counters"]["dram_energy"]["unconfirmed"] = true;
    record["counters"]["uncore_clock"]["gap_ns"] = 5 * second;
    merge({record});
    EXPECT_EQ(table("timeline.csv").size(), 3);
    EXPECT_EQ(table("timeline.csv").back(), (CsvRow{{"host", "n1"},
                                                    {"socket", "0"},
                                                    {"start_s", "8.0"},
                                                    {"time_s", "2.0"},
                                                    {"region", "solve/halo"},
                                                    {"package_power_w", "150.0"},
                                                    {"dram_power_w", "15.0"},
                                                    {"memory_bandwidth_bytes_per_s", "48000000000.0"},
                                                    {"uncore_frequency_hz", ""},
                                                    {"estimated", "dram_power_w"}}));
}

TEST_F(Page, AShortLastStepJoinsTheOneBefore) {
    Json record = with_timeline(lone_record());
    record["timeline"]["step_ns"] = 4900'000'000;
    merge({record});
    EXPECT_EQ(table("timeline.csv").size(), 2);
    EXPECT_NEAR(std::stod(table("timeline.csv").back()["package_power_w"]), 1100 / 5.1, 1e-6);
}

TEST_F(Page, PowerIsSummedOverSocketsAndNotDrawnIfOneLacksIt) {
    Json other = with_timeline(socket_record("n2", 0, {1}, 2));
    other["start_ns"] = 777 * second;  // another host's clock
    set_unavailable(other, "dram_energy", "no such domain", "none");
    merge({with_timeline(socket_record("n1", 0, {0}, 2)), other});
    const Json series = data()["timeline"]["series"];
    EXPECT_EQ(series["package_power_w"], Json::parse("[200, 400, 300]"));
    EXPECT_EQ(series["uncore_frequency_hz"], Json::parse("[1e9, 2e9, 2e9]"));
    EXPECT_FALSE(series.contains("dram_power_w"));
}

TEST_F(Page, OneSlowRankAmongManyStaysVisibleInTheHeatMap) {
    std::vector<unsigned> ranks(600);
    std::iota(ranks.begin(), ranks.end(), 0);
    Json record = socket_record("n1", 0, ranks, ranks.size());
    record["ranks"][301]["regions"][0][2] = 9 * second;
    merge({record});
    const Json heat = data()["rankHeat"];
    EXPECT_LT(heat["columns"].size(), 200);
    EXPECT_THAT(heat["rows"][1]["cells"].get<std::vector<Json>>(),
                Contains(Json::parse(R"({"value": 7, "who": "rank 301"})")));
}

TEST_F(Page, ASlowNodeAmongManyIsNamedAndGetsALane) {
    std::vector<Json> records(40);
    for (unsigned node = 0; node < records.size(); ++node)
        records[node] = with_timeline(socket_record("n" + std::to_string(100 + node), 0, {node}, 40));
    records[23]["ranks"][0]["regions"][0][2] = records[23]["ranks"][0]["marked_ns"] = 9 * second;
    records[7]["ranks"][0]["regions"][1][2] = 2 * second + second / 20;  // too little to matter
    merge(records);
    const Json page = data(), &nodes = page["nodeHeat"];
    EXPECT_EQ(nodes["outliers"], 1);
    EXPECT_EQ(nodes["listed"].size(), 1);
    EXPECT_EQ(nodes["listed"][0]["host"], "n123");
    EXPECT_EQ(nodes["rows"][0]["centre"], 6);
    EXPECT_EQ(nodes["rows"][0]["high"], Json::parse(R"({"value": 9, "who": "n123"})"));
    EXPECT_EQ(page["rankHeat"]["rows"][0]["high"]["who"], "rank 23 on n123");
    EXPECT_EQ(page["regions"][1]["inclusiveHosts"]["time_max_rank"], "n123");
    const Json& lanes = page["timeline"]["lanes"];
    EXPECT_LE(lanes.size(), 16);
    EXPECT_TRUE(std::ranges::any_of(lanes, [](const Json& lane) { return lane["name"] == "n123 socket 0"; }));
}

// A short launch on n1, and then one on five nodes whose last rank takes 8 s in its regions in place of 6.
TEST_F(Page, RanksAndNodesAreComparedOnlyWithThoseThatRanTheSame) {
    const auto launch = [](const std::string& host, const std::string& id, const std::vector<unsigned>& ranks,
                           unsigned size, uint64_t start_s, uint64_t solve_s) {
        Json record = socket_record(host, 0, ranks, size);
        record.update(
            {{"id", id}, {"start_ns", start_s * second}, {"start_unix_ns", (1'800'000'000 + start_s) * second}});
        record["worlds"][0]["id"] = id;
        for (Json& rank : record["ranks"]) {
            rank["start_ns"] = record["start_ns"];
            rank["regions"][0][2] = rank["marked_ns"] = solve_s * second;
        }
        return record;
    };
    merge({launch("n1", "a", {0, 1}, 2, 10, 3), launch("n1", "b", {0}, 5, 20, 6), launch("n2", "b", {1}, 5, 20, 6),
           launch("n3", "b", {2}, 5, 20, 6), launch("n4", "b", {3}, 5, 20, 6), launch("n5", "b", {4}, 5, 20, 8)});
    const Json page = data(), &work = page["rankHeat"]["rows"][0], &nodes = page["nodeHeat"];
    EXPECT_EQ(work["cells"][0], Json::parse(R"({"value": 3, "who": "rank 0 of world 0 on n1", "centre": 3})"));
    EXPECT_EQ(work["low"], Json::parse(R"({"value": 6, "who": "rank 0 of world 1 on n1", "centre": 6.4})"));
    EXPECT_EQ(work["high"]["who"], "rank 4 of world 1 on n5");
    EXPECT_EQ(nodes["rows"][0]["high"], Json::parse(R"({"value": 9, "who": "n1"})"));
    EXPECT_EQ(nodes["outliers"], 1);
    EXPECT_EQ(nodes["listed"][0]["host"], "n5");
    EXPECT_THAT(summary, Not(HasSubstr("outliers")));
}

TEST_F(Page, TheRoofsAreThoseOfAllSocketsWithRanksAndOfNoUnknownProcessor) {
    std::vector<Json> records{socket_record("n1", 0, {0}, 2), socket_record("n2", 0, {1}, 2)};
    for (Json& record : records) record["ranks"][0]["usage"] = {{"cpus", "0-2"}, {"busy_threads", 5}};
    merge(records);
    const Json roofs = data()["roofs"];
    EXPECT_NEAR(roofs["bytesPerSecond"].get<double>(), 2 * 8 * 25.6e9, 1e9);
    EXPECT_EQ(roofs["cores"], 16);
    EXPECT_EQ(roofs["usedCores"], 6);
    EXPECT_EQ(roofs["flopsPerCycle"], 32);
    EXPECT_EQ(roofs["hertz"], 2e9);
    records[1]["machine"]["model"] = nullptr;
    merge(records);
    EXPECT_THAT(data()["roofs"], IsNull());
}

TEST_F(Page, ThousandsOfRegionsWithTheWorstNamesStayUnderFiveMegabytes) {
    std::vector<std::string> names(1500);
    for (size_t i = 0; i < names.size(); ++i) names[i] = std::to_string(i) + std::string(200, '<');
    Json record = lone_record();
    set_regions(record, names);
    merge({record});
    EXPECT_LT(std::filesystem::file_size(path() / "report.html"), 5'000'000);
    EXPECT_EQ(data()["regions"].size(), 1001);
    EXPECT_EQ(data()["regionCount"], 1500);
}

}  // namespace
}  // namespace jobmeter::merge::testing
