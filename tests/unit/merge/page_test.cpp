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
    EXPECT_THAT(heat["rows"][0]["cells"].get<std::vector<Json>>(),
                Contains(Json::parse(R"({"value": 7, "who": "rank 301"})")));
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
