#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

using Totals = MergeTest;

std::vector<Json> two_nodes() { return {socket_record("n1", 0, {0, 1}, 4), socket_record("n2", 0, {2, 3}, 4)}; }

TEST_F(Totals, CountEachSocketOnceHoweverManyRanksItHas) {
    merge(two_nodes());
    EXPECT_TRUE(complete());
    EXPECT_EQ(report["job"]["ranks"], 4);
    EXPECT_EQ(report["job"]["nodes"], 2);
    EXPECT_EQ(job("package_energy_j"), 3000);
    EXPECT_EQ(job("package_power_w"), 300);
    EXPECT_EQ(job("memory_bytes"), 1152'000'000'000);
    EXPECT_EQ(job("uncore_frequency_hz"), 1.6e9);
    EXPECT_EQ(job("cpu_time_s"), 36);
    EXPECT_THAT(report["warnings"], IsEmpty());
}

TEST_F(Totals, RegionsIncludeWhatIsNestedAndTheExclusivePartsCloseTheSum) {
    merge(two_nodes());
    EXPECT_THAT(in_region({"solve"}, "package_energy_j"), IsAbout(2200));
    EXPECT_THAT(in_region({"solve"}, "uncore_frequency_hz"), IsAbout(2e9));
    EXPECT_THAT(region({"solve"})["exclusive"]["package_energy_j"], IsAbout(1600));
    EXPECT_EQ(region({"solve"})["exclusive"]["time_s"], 4);
    EXPECT_THAT(in_region({"solve", "halo"}, "package_power_w"), IsAbout(300));
    EXPECT_EQ(region({"solve", "halo"})["calls"], 16);
    EXPECT_THAT(report["job"]["exclusive"]["package_energy_j"], IsAbout(800));
    EXPECT_EQ(report["job"]["exclusive"]["time_s"], 4);
    EXPECT_THAT(region({"solve"})["estimated"], IsEmpty());
}

TEST_F(Totals, ARegionsTimeIsTheMeanOverTheRanksThatEnteredIt) {
    std::vector records = two_nodes();
    records[0]["ranks"][0]["regions"].erase(1);
    records[0]["ranks"][1]["regions"][1][2] = second;
    records[1]["ranks"][1]["regions"][1][2] = 9 * second;  // on a worker thread, and longer than its parent
    merge(records);
    const Json& halo = region({"solve", "halo"});
    EXPECT_EQ(halo["ranks"], 3);
    EXPECT_EQ(halo["metrics"]["time_s"], 4);
    EXPECT_EQ(halo["metrics"]["time_min_s"], 1);
    EXPECT_EQ(halo["metrics"]["time_min_rank"], 1);
    EXPECT_EQ(halo["metrics"]["time_max_rank"], 3);
    EXPECT_EQ(halo["metrics"]["imbalance"], 1.25);
    EXPECT_EQ(region({"solve"})["exclusive"]["time_s"], (6 + 5 + 4 + 0) / 4.0);
}

TEST_F(Totals, OneThatLacksASocketIsNullWithThePartialSumBesideIt) {
    std::vector records = two_nodes();
    set_unavailable(records[1], "dram_energy", "no DRAM domain", "none");
    merge(records);
    for (const char* metric : {"dram_energy_j", "dram_power_w"}) {
        EXPECT_THAT(job(metric), IsNull());
        EXPECT_THAT(in_region({"solve"}, metric), IsNull());
        EXPECT_THAT(reasons(metric), ElementsAre("no DRAM domain"));
        EXPECT_EQ(table("report.csv")[0][metric], "");
    }
    EXPECT_EQ(report["unavailable"][0]["hosts"], Json::array({"n2"}));
    EXPECT_EQ(report["job"]["partial"],
              Json::parse(R"({"dram_energy_j": {"sum": 150, "sockets": [{"host": "n1", "socket": 0}]}})"));
    EXPECT_THAT(region({"solve"})["partial"]["dram_energy_j"]["sum"], IsAbout(110));
    EXPECT_TRUE(complete());
}

TEST_F(Totals, KeysThatAreAlwaysThereAreNullAndTheOthersAbsent) {
    merge({lone_record()});
    for (const Json& metrics : {report["job"]["metrics"], report["job"]["exclusive"], region({"solve"})["exclusive"]}) {
        for (const char* key : {"cycles", "ipc", "flops", "flops_per_byte", "tma_retiring", "tma_backend_bound"}) {
            EXPECT_THAT(metrics.at(key), IsNull());
        }
        for (const char* key :
             {"hbm_read_bytes", "core_energy_j", "power_limited_s", "tma_memory_bound", "tma_smt_contention"}) {
            EXPECT_FALSE(metrics.contains(key)) << key;
        }
    }
    EXPECT_THAT(reasons("tma_retiring"), ElementsAre("no core PMU"));
}

TEST_F(Totals, HbmAddsUpWhereItExistsButCoreEnergyNeedsEverySocket) {
    std::vector records = two_nodes();
    Json& counters = records[0]["counters"];
    counters["hbm_read"] = counters["memory_read"];
    counters["core_energy"] = counters["package_energy"];
    merge(records);
    EXPECT_EQ(job("hbm_read_bytes"), 384'000'000'000);
    EXPECT_THAT(job("core_energy_j"), IsNull());
}

TEST_F(Totals, PowerLimitedTimeIsAMeanOverSockets) {
    std::vector records = two_nodes();
    for (Json& record : records) record["counters"]["power_limited"] = record["counters"]["uncore_clock"];
    records[0]["counters"]["power_limited"]["scale"] = 0.25e-9;
    records[1]["counters"]["power_limited"]["count"] = 0;
    merge(records);
    EXPECT_THAT(job("power_limited_s"), IsAbout(2));
    EXPECT_THAT(in_region({"solve"}, "power_limited_s"), IsAbout(1.5));
}

TEST_F(Totals, TrafficThatTheHardwareCannotTellApartIsStillMemoryBytes) {
    std::vector records = two_nodes();
    records[1]["counters"]["memory"] = records[1]["counters"]["memory_read"];
    for (const char* counter : {"memory_read", "memory_write"}) set_unavailable(records[1], counter, "not apart", "");
    merge(records);
    EXPECT_THAT(job("memory_read_bytes"), IsNull());
    EXPECT_EQ(job("memory_bytes"), 960'000'000'000);
    EXPECT_THAT(in_region({"solve", "halo"}, "memory_bytes"), IsAbout(160e9));
}

TEST_F(Totals, ASocketWithoutRanksAddsItsEnergyButNotItsUncoreFrequency) {
    std::vector records{socket_record("n1", 0, {0}, 1), socket_record("n1", 1, {}, 1)};
    records[1]["counters"]["uncore_clock"]["scale"] = 0.5;
    merge(records);
    EXPECT_EQ(job("package_energy_j"), 3000);
    EXPECT_EQ(job("uncore_frequency_hz"), 1.6e9);
    EXPECT_THAT(in_region({"solve"}, "uncore_frequency_hz"), IsAbout(2e9));
    EXPECT_EQ(report["sockets"][1]["metrics"]["uncore_frequency_hz"], 0.8e9);
    EXPECT_EQ(report["sockets"][1]["routes"]["uncore_clock"], "perf");
}

TEST_F(Totals, AGapWarnsThenMakesTheFigureEstimatedThenNull) {
    const auto with_gap = [&](uint64_t percent) {
        Json record = lone_record();
        record["counters"]["package_energy"]["gap_ns"] = percent * second / 10;
        record["counters"]["package_energy"]["gap_reason"] = "it was reset";
        merge({record});
        EXPECT_THAT(warnings("counter_gap"), HasSubstr("it was reset"));
    };
    with_gap(2);
    EXPECT_THAT(report["job"], Not(Marks("package_energy_j")));
    with_gap(10);
    EXPECT_THAT(report["job"], Marks("package_power_w"));
    EXPECT_THAT(region({"solve"}), Marks("package_energy_j"));
    with_gap(11);
    EXPECT_THAT(job("package_energy_j"), IsNull());
    EXPECT_THAT(reasons("package_energy_j"), ElementsAre("it was reset"));
}

TEST_F(Totals, ACounterThatNeverAdvancedIsNullAndAnUnconfirmedOneEstimated) {
    Json record = lone_record();
    record["counters"]["memory_write"]["count"] = 0;
    record["counters"]["dram_energy"]["unconfirmed"] = true;
    merge({record});
    EXPECT_THAT(job("memory_bandwidth_bytes_per_s"), IsNull());
    EXPECT_THAT(reasons("memory_write_bytes"), ElementsAre(HasSubstr("never advanced")));
    EXPECT_THAT(report["job"], Marks("dram_energy_j"));
    EXPECT_THAT(region({"solve"}), Marks("dram_energy_j"));
}

TEST_F(Totals, EachSplitFigureHasAnErrorThatIsAboveATenthExactlyIfItIsEstimated) {
    Json record = lone_record();
    record["counters"]["package_energy"]["gap_ns"] = second / 10;
    record["counters"]["dram_energy"]["unconfirmed"] = true;
    merge({record});
    const Json &halo = region({"solve", "halo"}), &error = halo["error"];
    EXPECT_NEAR(error["package_energy_j"], 15, 5);  // the gap at the socket's mean power, and a little noise
    EXPECT_THAT(error["package_power_w"], IsAbout(error["package_energy_j"].get<double>() / 2));
    EXPECT_EQ(error["dram_energy_j"], halo["metrics"]["dram_energy_j"]);
    EXPECT_FALSE(error.contains("time_s") || report["job"].contains("error"));
    EXPECT_TRUE(error.contains("uncore_frequency_hz") && report["job"]["exclusive_error"].contains("memory_bytes"));
    for (const auto& [metric, amount] : error.items()) {
        EXPECT_EQ(::testing::Value(halo, Marks(metric)), amount > 0.1 * halo["metrics"][metric].get<double>())
            << metric;
        EXPECT_EQ(std::stod(table("report.csv")[2].at(metric + "_error")), amount) << metric;
    }
}

TEST_F(Totals, RatesAboveWhatTheSocketsEverDidAreEstimated) {
    Json record = lone_record();
    record["ranks"][0]["regions"][1][2] = second;  // half of what the socket saw, as when two ranks take turns
    merge({record});
    EXPECT_THAT(region({"solve", "halo"}), Marks("package_power_w"));
    EXPECT_THAT(region({"solve", "halo"}), Not(Marks("package_energy_j")));
}

// The first example of docs/method.md. Without core counters, only ranks that move together leave no doubt.
TEST_F(Totals, MixedRegionsGetTheirFittedRatesAndAreEstimatedIfUnknownRanksWereApart) {
    Json record = lone_record();
    record["split"].update(Json::parse(R"({"seconds": [0, 0, 6, 4], "own": [0, 0, 5, 3], "mixed": [[2, 3, 1]]})"));
    for (Json& counter : record["counters"]) counter = steady_counter(counter["scale"], {0, 0, 6, 4}, {0, 0, 200, 100});
    Json& energy = record["counters"]["package_energy"];
    const double scale = energy["scale"];
    energy["shares"] = {0, 0, 1100 / scale, 500 / scale};
    energy["squares"] = (4 * 200 * 200 + 4 * 150 * 150 + 2 * 100 * 100) / scale / scale;
    merge({record});
    EXPECT_THAT(in_region({"solve", "halo"}, "package_energy_j"), IsAbout(400));
    EXPECT_THAT(region({"solve", "halo"}), Not(Marks("package_energy_j")));
    record["split"]["apart"] = {0, 0, 2, 2};
    merge({record});
    EXPECT_THAT(in_region({"solve", "halo"}, "package_energy_j"), IsAbout(400));
    EXPECT_GT(region({"solve", "halo"})["error"]["package_energy_j"], 200);  // as in the second example
}

TEST_F(Totals, ARegionIsEstimatedWhenOverATenthOfItsPairsWereLeftOut) {
    Json record = lone_record();
    record["split"]["own"] = {3.75, 0, 4, 1.75};
    merge({record});
    EXPECT_THAT(region({"solve", "halo"}), Marks("package_energy_j"));
    EXPECT_THAT(in_region({"solve", "halo"}, "package_energy_j"), IsAbout(300));
    EXPECT_THAT(region({"solve"}), Not(Marks("package_energy_j")));
}

TEST_F(Totals, TheReportStatesTheToolsOwnCost) {
    merge(two_nodes());
    EXPECT_EQ(report["overhead"], Json::parse(R"({"agent_cpu_s": 0.04, "agent_share": 0.002, "marker_s": 0.004,
                                                  "marker_share": 0.0001})"));
}

TEST_F(Totals, TheSpreadOverNodesNamesOutliers) {
    for (unsigned node = 0; node < 5; ++node) {
        Json record = socket_record("n" + std::to_string(node) + ".example.org", 0, {node}, 5);
        record["counters"]["package_energy"]["scale"] = 0x1p-32 * (node == 3 ? 1.5 : 1 + node / 100.0);
        put(record);
    }
    merge();
    const Json& energy = report["spread"][1];
    EXPECT_EQ(energy["metric"], "package_energy_j");
    EXPECT_EQ(energy["min"]["host"], "n0.example.org");
    EXPECT_THAT(energy["median"], IsAbout(1530));
    EXPECT_EQ(energy["outliers"], Json::parse(R"([{"host": "n3.example.org", "value": 2250}])"));
    EXPECT_THAT(summary, HasSubstr("outliers: n3.example.org"));
}

TEST_F(Totals, SharedAndUnmeasuredSocketsAndOtherWorkEachGetAWarning) {
    std::vector records = two_nodes();
    records[0]["busy_ns"] = 21 * second;  // the ranks' 18 s and a launcher
    records[1]["busy_ns"] = 38 * second;
    records[1]["machine"]["job_cpus"] = 2;
    records[1]["machine"]["sockets"] = 2;
    merge(records);
    EXPECT_THAT(warnings("socket_shared"), HasSubstr("only some CPUs of n2 socket 0;"));
    EXPECT_THAT(warnings("sockets_unmeasured"), HasSubstr("on n2,"));
    EXPECT_THAT(warnings("other_work"), HasSubstr("2.0 CPUs busy on the sockets of n2;"));
    EXPECT_TRUE(complete());
}

TEST_F(Totals, MisuseOfMarkersIsCountedOverAllSockets) {
    std::vector records = two_nodes();
    for (Json& record : records) {
        record["notes"] = Json::parse(R"([{"kind": "region_left_open", "name": "solve", "count": 2},
                                          {"kind": "end_without_begin", "name": "x", "count": 1}])");
    }
    merge(records);
    EXPECT_THAT(warnings("region_left_open"), HasSubstr("\"solve\" was left open by 4 threads"));
    EXPECT_THAT(warnings("end_without_begin"), HasSubstr("never begun"));
}

}  // namespace
}  // namespace jobmeter::merge::testing
