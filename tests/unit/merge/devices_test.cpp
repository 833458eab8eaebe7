// GPUs and node meters in the reports. The socket of the fixture takes 1,500 J, and its DRAM 150 J.
#include <random>

#include "common/record/file_names.hpp"
#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

using ::testing::ContainsRegex;
using Rates = std::vector<double>;  // outside regions, in solve itself and in halo, for 4, 4 and 2 s

constexpr double sockets_j = 1500 + 150;

void set_counter(Json& device, const std::string& name, const std::string& unit, const Rates& rates) {
    Json counter = steady_counter(1e-6, {4, 0, 4, 2}, {rates[0], 0, rates[1], rates[2]});
    counter.update({{"unit", unit}, {"period_ns", 10'000'000}, {"route", "sysfs"}});
    counter["timeline"] = std::vector{counter["count"]};
    device["counters"][name] = counter;
}

void set_watts(Json& device, const std::string& name, double watts) { set_counter(device, name, "J", Rates(3, watts)); }

Json device_of(const Json& socket, const std::string& kind, const std::string& id, const std::vector<unsigned>& ranks) {
    Json device = socket;
    for (const char* key : {"machine", "busy_ns", "core_plans", "ranks"}) device.erase(key);
    device["device"] = {{"kind", kind}, {"id", id}, {"name", "Model X"}, {"users", "seen"}};
    device["counters"] = Json::object();
    device["unavailable"] = device["members"] = Json::array();
    for (const unsigned rank : ranks) device["members"].push_back(std::vector{0U, rank});
    return device;
}

// It takes 200 + 1,200 + 200 J, and is busy for 5 s.
Json gpu_of(const Json& socket, unsigned number, const std::vector<unsigned>& ranks) {
    Json gpu = device_of(socket, "gpu", "0000:c" + std::to_string(number) + ":00.0", ranks);
    gpu["device"]["peak_memory_bytes"] = 1000;
    set_counter(gpu, "gpu_energy", "J", {50, 300, 100});
    set_counter(gpu, "gpu_busy", "s", {0, 1, 0.5});
    set_counter(gpu, "gpu_clock", "ticks", Rates(3, 1.4e9));
    set_counter(gpu, "gpu_throttled", "s", Rates(3, 0));
    return gpu;
}

Json unreadable(Json device, const std::string& reason) {
    const Json counters = device["counters"];
    for (const auto& item : counters.items()) {
        set_unavailable(device, item.key(), reason, "load the driver");
        device["unavailable"].back()["unit"] = item.value()["unit"];
    }
    device["device"].erase("peak_memory_bytes");
    if (device["members"].empty()) device["device"]["users"] = "unknown";
    return device;
}

Json meter_of(const Json& socket, double watts, const std::string& id = "pm_counters") {
    Json meter = device_of(socket, "node", id, {});
    meter["members"] = socket["members"];
    set_watts(meter, "node_energy", watts);
    meter["counters"]["node_energy"]["unconfirmed"] = id != "pm_counters";
    return meter;
}

// The same again, as another launch that starts so many seconds later.
Json later(Json record, unsigned seconds) {
    record["id"] = "b2";
    record["start_ns"] = (5 + seconds) * second;
    record["worlds"][0]["id"] = "78";
    if (record.contains("ranks")) {
        for (Json& rank : record["ranks"]) rank["start_ns"] = record["start_ns"];
    }
    return record;
}

// As it was saved after 4 s, all of them outside regions, at 120 W.
Json cut_short(Json device, const std::string& energy) {
    device.update({{"finished", false}, {"time_ns", 4 * second}, {"regions", Json::array()}});
    device["split"]["mixed"] = Json::array();
    for (const char* key : {"seconds", "own"}) device["split"][key] = {4, 0};
    for (const char* key : {"apart", "calls", "thread_seconds"}) device["split"][key] = {0, 0};
    device["timeline"]["columns"] = std::vector{0};
    for (const auto& item : device["counters"].items()) {
        const Json unit = item.value()["unit"];
        item.value().update(steady_counter(1e-6, {4, 0}, {item.key() == energy ? 120 : 0.5, 0}));
        item.value()["unit"] = unit;
        item.value()["timeline"] = std::vector{item.value()["count"]};
    }
    return device;
}

class Devices : public MergeTest {
protected:
    static std::string file_of(const Json& device) {
        const Json& about = device["device"];
        return record::record_stem(
                   device["host"].get<std::string>(),
                   record::device_label(about["kind"].get<std::string>(), about["id"].get<std::string>()),
                   device["id"].get<std::string>()) +
               ".json";
    }

    // Of these records alone. Also checks that the parts of each energy add up, and that each null has a reason.
    void merge_only(const std::vector<Json>& records) {
        std::filesystem::remove_all(path() / "records");
        std::filesystem::create_directory(path() / "records");
        for (const Json& record : records) put_text(file_of(record), record.dump());
        merge();
        for (const char* metric : {"total_energy_j", "gpu_energy_j", "node_energy_j", "module_energy_j"}) {
            if (report["job"]["metrics"].value(metric, Json()).is_null() || !warnings("counter_gap").empty()) continue;
            if (report["job"]["exclusive"][metric].is_null() && !warnings("cut_short").empty()) continue;
            double of_regions = report["job"]["exclusive"][metric], of_steps = 0;
            for (const Json& part : report["regions"]) of_regions += part["exclusive"].value(metric, 0.0);
            for (const Json& step : report["steps"]) of_steps += step["metrics"].value(metric, 0.0);
            EXPECT_THAT(job(metric), IsAbout(of_regions)) << metric;
            EXPECT_THAT(job(metric), IsAbout(of_steps)) << metric;
        }
        for (const Json& device : report["devices"]) {
            for (const auto& item : device["metrics"].items())
                EXPECT_TRUE(!item.value().is_null() || !reasons(item.key()).empty()) << item.key();
        }
    }

    std::string scope() const { return report["job"].value("energy_scope", "none"); }
    std::string evidence(const std::string& verdict) const {
        for (const Json& finding : report["findings"]) {
            if (finding["verdict"] == verdict) return finding["evidence"];
        }
        return "none";
    }

    const Json one = lone_record(), two = socket_record("n1", 0, {0, 1}, 2);
    const Json first = socket_record("n1", 0, {0}, 2), other = socket_record("n2", 0, {1}, 2);
};

TEST_F(Devices, AJobWithoutAnyHasATotalInItsFilesAndNoWordOfThem) {
    merge_only({one});
    EXPECT_THAT(job("total_energy_j"), IsAbout(sockets_j));
    EXPECT_EQ(scope(), "processor packages and DRAM");
    EXPECT_THAT(report["devices"], IsEmpty());
    for (const char* file : {"report.json", "report.csv", "timeline.csv", "ranks.csv"})
        EXPECT_THAT(read_file(path() / file), Not(ContainsRegex("gpu_|node_energy|module_|,device"))) << file;
    EXPECT_THAT(summary + diff(path(), path(), false), Not(ContainsRegex("total|GPU")));
}

TEST_F(Devices, UsedGpusCountOnceForTheJobAndItsRegionsAndReachEveryOutput) {
    merge_only({two, gpu_of(two, 1, {0, 1}), gpu_of(two, 2, {})});
    for (const auto& [metric, value] : std::map<std::string, double>{{"gpu_energy_j", 1600},
                                                                     {"gpu_power_w", 160},
                                                                     {"gpu_utilization", 0.5},
                                                                     {"gpu_frequency_hz", 1.4e9},
                                                                     {"gpu_memory_bytes", 1000},
                                                                     {"gpu_throttled_s", 0},
                                                                     {"total_energy_j", 1600 + sockets_j}})
        EXPECT_THAT(job(metric), IsAbout(value)) << metric;
    EXPECT_EQ(scope(), "processor packages, DRAM and GPUs");
    EXPECT_THAT(in_region({"solve"}, "gpu_energy_j"), IsAbout(1400));
    EXPECT_THAT(in_region({"solve", "halo"}, "total_energy_j"), IsAbout(200 + 300 + 30));
    EXPECT_THAT(in_region({"solve", "halo"}, "gpu_utilization"), IsAbout(0.5));
    EXPECT_GT(region({"solve"})["error"]["gpu_energy_j"], 0);
    EXPECT_THAT(region({"solve"}), Not(Marks("gpu_energy_j")));
    EXPECT_EQ(report["devices"][0]["ranks"], Json({0, 1}));
    EXPECT_THAT(report["devices"][1]["ranks"], IsEmpty());
    EXPECT_THAT(report["devices"][1]["metrics"]["gpu_energy_j"], IsAbout(1600));

    EXPECT_THAT(summary, HasSubstr("1 of 2 GPUs used"));
    EXPECT_THAT(summary, HasSubstr("total 3.25 kJ, GPU 1.60 kJ"));
    EXPECT_THAT(summary, ContainsRegex("n1 GPU 0000:c1:00.0 +0-1 +1.60 kJ +160 W +50%"));
    const std::string once = "lands in the region that waits";
    EXPECT_NE(summary.find(once), std::string::npos);
    EXPECT_EQ(summary.find(once), summary.rfind(once));
    EXPECT_THAT(report["caveats"].dump(), HasSubstr(once));
    EXPECT_NEAR(std::stod(table("report.csv")[1]["gpu_energy_j"]), 1400, 0.2);
    const std::vector<CsvRow> timeline = table("timeline.csv");
    ASSERT_EQ(timeline.size(), 2);
    EXPECT_EQ(timeline[1].at("device"), "0000:c1:00.0");
    EXPECT_NEAR(std::stod(timeline[1].at("gpu_power_w")), 160, 1e-6);
    EXPECT_THAT(read_file(path() / "report.html"), HasSubstr("\"gpu_power_w\": [160]"));
    EXPECT_THAT(diff(path(), path(), false), ContainsRegex("total +GPU"));
    EXPECT_EQ(evidence("crowded GPU"), "2 ranks used n1 GPU 0000:c1:00.0, while 1 other GPU there had none");
}

TEST_F(Devices, RegionsAreSortedByTheirTotal) {
    Json socket = one;
    set_regions(socket, {"a_on_cpu", "b_on_gpu"});
    Json gpu = device_of(socket, "gpu", "0000:c1:00.0", {0});
    gpu["counters"]["gpu_energy"] = steady_counter(1e-3, socket["split"]["seconds"], {30, 0, 30, 300});
    gpu["counters"]["gpu_energy"]["unit"] = "J";
    describe_counters(socket);
    merge_only({socket, gpu});
    EXPECT_LT(summary.find("\nb_on_gpu"), summary.find("\na_on_cpu"));
}

TEST_F(Devices, AJobThatUsesNoGpuKeepsItsPlainSummary) {
    merge_only({one, gpu_of(one, 1, {})});
    EXPECT_THAT(job("gpu_energy_j"), IsAbout(0));
    EXPECT_THAT(job("total_energy_j"), IsAbout(sockets_j));
    EXPECT_THAT(summary, HasSubstr("0 of 1 GPU used"));
    EXPECT_THAT(summary, Not(HasSubstr("total")));
}

TEST_F(Devices, AGpuThatCannotBeReadIsNullWithItsReason) {
    merge_only({one, unreadable(gpu_of(one, 1, {}), "no driver")});
    EXPECT_THAT(job("gpu_energy_j"), IsNull());
    EXPECT_THAT(in_region({"solve"}, "gpu_energy_j"), IsNull());
    EXPECT_THAT(reasons("gpu_energy_j"), ElementsAre("no driver"));
    EXPECT_EQ(report["devices"][0]["unavailable"][0]["reason"], "no driver");
    EXPECT_EQ(scope(), "processor packages and DRAM, without GPUs, which could not be read");
    EXPECT_TRUE(complete());

    merge_only({two, gpu_of(two, 1, {0}), unreadable(gpu_of(two, 2, {1}), "it fell off the bus")});
    EXPECT_THAT(job("gpu_energy_j"), IsNull());
    EXPECT_THAT(report["job"]["partial"]["gpu_energy_j"]["sum"], IsAbout(1600));
    EXPECT_THAT(report["job"], Marks("total_energy_j"));
    EXPECT_THAT(scope(), HasSubstr("without 1 GPU"));
}

TEST_F(Devices, AGapIsWarnedOfAndMakesTheFigureEstimatedAndThenNull) {
    Json gpu = gpu_of(one, 1, {0});
    gpu["counters"]["gpu_energy"].update({{"gap_ns", second / 10}, {"gap_reason", "the counter was reset"}});
    merge_only({one, gpu});
    EXPECT_THAT(warnings("counter_gap"), HasSubstr("n1 GPU 0000:c1:00.0: not counted for up to 1% of the time"));
    EXPECT_THAT(report["job"], Marks("gpu_energy_j"));
    EXPECT_THAT(report["job"], Marks("total_energy_j"));
    gpu["counters"]["gpu_energy"]["gap_ns"] = 3 * second;
    merge_only({one, gpu});
    EXPECT_THAT(reasons("gpu_energy_j"), ElementsAre("the counter was reset"));
    EXPECT_THAT(in_region({"solve"}, "gpu_energy_j"), IsNull());
}

TEST_F(Devices, TheRatesOfARecordThatWasCutShortAreThoseOfItsOwnTime) {
    merge_only({one, cut_short(gpu_of(one, 1, {0}), "gpu_energy")});
    EXPECT_THAT(job("gpu_power_w"), IsAbout(120));
    EXPECT_THAT(job("gpu_utilization"), IsAbout(0.5));
    EXPECT_THAT(job("total_power_w"), IsAbout(120 + sockets_j / 10));
    EXPECT_THAT(report["devices"][0]["metrics"]["gpu_power_w"], IsAbout(120));
    for (const char* metric : {"gpu_energy_j", "gpu_power_w", "total_power_w"})
        EXPECT_THAT(report["job"], Marks(metric));
    for (const char* metric : {"gpu_power_w", "total_energy_j"}) EXPECT_THAT(in_region({"solve"}, metric), IsNull());
    EXPECT_THAT(warnings("cut_short"), HasSubstr("filled in"));

    merge_only({one, cut_short(meter_of(one, 500), "node_energy")});
    EXPECT_THAT(job("node_power_w"), IsAbout(120));

    Json early = cut_short(gpu_of(one, 1, {0}), "gpu_energy");
    early["time_ns"] = second / 2;
    merge_only({one, early});
    EXPECT_THAT(reasons("gpu_power_w"), Contains(HasSubstr("less than a tenth")));
    EXPECT_THAT(job("gpu_power_w"), IsNull());
}

TEST_F(Devices, AGpuWithoutARecordOfALaunchDoesNotPassForUnused) {
    merge_only({one, gpu_of(one, 1, {}), later(one, 10)});
    EXPECT_THAT(job("gpu_energy_j"), IsNull());
    EXPECT_THAT(scope(), HasSubstr("without GPUs"));
    EXPECT_THAT(report["job"], Marks("total_energy_j"));
    EXPECT_THAT(warnings("counter_gap"), HasSubstr("no usable record"));
}

TEST_F(Devices, TheRegionsOfAShortLaunchWithoutItsRecordAreNull) {
    for (const std::vector<unsigned>& users : {std::vector{0U}, std::vector<unsigned>{}}) {
        std::vector records{later(one, 0)};
        set_regions(records[0], {"unrecorded"});
        describe_counters(records[0]);
        for (unsigned launch = 1; launch <= 11; ++launch) {
            for (Json record : {later(one, 10 * launch), later(gpu_of(one, 1, users), 10 * launch)}) {
                record["id"] = record["worlds"][0]["id"] = std::to_string(100 + launch);
                records.push_back(record);
            }
        }
        merge_only(records);
        EXPECT_THAT(job("gpu_energy_j"), IsAbout(11 * 1600));
        EXPECT_THAT(report["job"], Marks("total_energy_j"));
        EXPECT_THAT(in_region({"solve"}, "gpu_energy_j"), IsAbout(11 * 1400));
        for (const char* metric : {"gpu_energy_j", "total_energy_j"})
            EXPECT_THAT(in_region({"unrecorded"}, metric), IsNull());
    }
}

TEST_F(Devices, GuessedUsersCrowdNoGpuAndMarkTheRegionsInWhichTheyDiffer) {
    Json gpu = gpu_of(two, 1, {0, 1});
    gpu["device"]["users"] = "by_variables";
    gpu["split"]["apart"] = {0, 0, 0, 0};
    merge_only({two, gpu, gpu_of(two, 2, {})});
    EXPECT_EQ(evidence("crowded GPU"), "none");
    EXPECT_THAT(region({"solve"}), Not(Marks("gpu_energy_j")));
    gpu["split"]["apart"] = {0.6, 0, 0.6, 0};
    merge_only({two, gpu});
    EXPECT_THAT(region({"solve"}), Marks("gpu_energy_j"));
    EXPECT_THAT(report["job"], Not(Marks("gpu_energy_j")));
    gpu["device"]["users"] = "seen";
    merge_only({two, gpu});
    EXPECT_THAT(region({"solve"}), Not(Marks("gpu_energy_j")));
}

TEST_F(Devices, ARankThatSleepsWhileItsGpuIsBusyWaitsForItEvenByASlowSensor) {
    Json socket = one;
    set_regions(socket, {"wait"});
    socket["ranks"][0]["kernel_ns"] = 8 * second;
    const auto verdict_at = [&](double busy, uint64_t period_ns) -> Json {
        Json gpu = device_of(socket, "gpu", "0000:c1:00.0", {0});
        gpu["counters"]["gpu_busy"] = steady_counter(1e-6, socket["split"]["seconds"], {0, 0, busy});
        gpu["counters"]["gpu_busy"].update({{"unit", "s"}, {"level", true}, {"period_ns", period_ns}});
        describe_counters(socket);
        merge_only({socket, gpu});
        for (const Json& finding : report["findings"]) {
            if (finding.at("path") == Json::array({"wait"})) return finding.at("verdict");
        }
        return Json{};
    };
    EXPECT_EQ(verdict_at(0.93, second / 100), "waiting for a GPU");
    EXPECT_EQ(verdict_at(0.93, second), "waiting for a GPU");
    EXPECT_THAT(region({"wait"}), Marks("gpu_utilization"));
    EXPECT_THAT(report["findings"].dump(), HasSubstr("the GPUs were busy for 93% of it"));
    EXPECT_EQ(verdict_at(0.5, second), "in the kernel or waiting");
}

TEST_F(Devices, ADamagedRecordLosesOnlyItsDeviceAndATornOneNothing) {
    const Json gpu = gpu_of(one, 1, {0});
    merge_only({one, gpu});
    put_text(file_of(gpu).replace(file_of(gpu).size() - 5, 5, ".a.json"), "{");
    merge();
    EXPECT_TRUE(complete());
    put_text(file_of(gpu), "{");
    merge();
    EXPECT_FALSE(complete());
    EXPECT_THAT(job("gpu_energy_j"), IsNull());
    EXPECT_THAT(job("package_energy_j"), IsAbout(1500));
}

TEST_F(Devices, ACrayNodeContainsItsPartsAndLeavesARest) {
    Json meter = meter_of(one, 495);
    set_watts(meter, "node_gpu_energy", 364);
    set_watts(meter, "node_cpu_energy", 35);
    set_watts(meter, "node_memory_energy", 76);
    merge_only({one, gpu_of(one, 1, {0}), meter});
    EXPECT_THAT(job("total_energy_j"), IsAbout(4950));
    EXPECT_THAT(job("node_rest_energy_j"), IsAbout(200));
    EXPECT_THAT(in_region({"solve"}, "total_energy_j"), IsAbout(6 * 495));
    EXPECT_EQ(scope(), "the whole node");
    EXPECT_THAT(summary, HasSubstr("the rest 200 J"));
    EXPECT_THAT(report["warnings"], IsEmpty());  // meters of different scopes are no cause for alarm
}

TEST_F(Devices, AMeterOfUnknownCoverIsTheTotalOnlyIfItReachesItsParts) {
    merge_only({one, gpu_of(one, 1, {0}), meter_of(one, 400, "acpi")});
    EXPECT_THAT(job("total_energy_j"), IsAbout(4000));
    EXPECT_THAT(job("node_rest_energy_j"), IsAbout(4000 - 1600 - sockets_j));
    merge_only({one, gpu_of(one, 1, {0}), meter_of(one, 200, "psys")});
    EXPECT_THAT(job("total_energy_j"), IsAbout(1600 + sockets_j));
    EXPECT_THAT(job("node_energy_j"), IsNull());
    EXPECT_THAT(warnings("node_meter_narrow"), HasSubstr("psys"));
}

TEST_F(Devices, AModuleContainsItsProcessorAndItsGpu) {
    Json superchip = gpu_of(one, 1, {0});
    set_watts(superchip, "module_energy", 500);
    superchip["device"]["covers"] = "a superchip";
    merge_only({one, superchip});
    EXPECT_THAT(job("total_energy_j"), IsAbout(5000));
    EXPECT_THAT(job("gpu_energy_j"), IsAbout(1600));
    EXPECT_EQ(scope(), "CPU-GPU modules");
    EXPECT_THAT(summary, HasSubstr("that of a superchip"));
}

TEST_F(Devices, GraceHopperAddsItsSocketOnlyWhereItsModuleCannotBeRead) {
    Json grace = one, superchip = gpu_of(one, 1, {0});
    for (const char* name : {"package_energy", "dram_energy"}) grace["counters"][name]["level"] = true;
    grace["counters"]["dram_energy"]["unconfirmed"] = true;
    set_watts(superchip, "module_energy", 500);
    merge_only({grace, superchip});
    EXPECT_THAT(job("total_energy_j"), IsAbout(5000));
    EXPECT_THAT(job("package_energy_j"), IsAbout(1500));
    merge_only({grace, unreadable(superchip, "NVML does not start")});
    EXPECT_THAT(job("total_energy_j"), IsAbout(sockets_j));
    EXPECT_THAT(report["job"], Marks("total_energy_j"));
    EXPECT_THAT(summary, Not(HasSubstr("RAPL")));
}

TEST_F(Devices, ATotalOfFewerModulesThanSocketsSaysSo) {
    const Json second_socket = socket_record("n1", 1, {1}, 2);
    Json own = gpu_of(first, 1, {0}), idle = gpu_of(first, 2, {});
    for (Json* superchip : {&own, &idle}) set_watts(*superchip, "module_energy", 500);
    merge_only({first, second_socket, own, idle});
    EXPECT_THAT(job("total_energy_j"), IsAbout(10000));
    EXPECT_THAT(report["job"], Not(Marks("total_energy_j")));
    merge_only({first, second_socket, own});
    EXPECT_THAT(report["job"], Marks("total_energy_j"));
    EXPECT_EQ(scope(), "CPU-GPU modules, without 1 CPU-GPU module, which could not be read");
}

TEST_F(Devices, ASocketsPowerMeterIsLateAtEachLaunchUnlessItIsReadInBetween) {
    Json grace = one;
    grace["counters"]["package_energy"]["level"] = true;
    grace["counters"]["package_energy"]["period_ns"] = 6 * second / 10;
    merge_only({grace, later(grace, 10)});
    EXPECT_THAT(report["job"], Not(Marks("package_energy_j")));
    merge_only({grace, later(grace, 11)});
    EXPECT_THAT(report["job"], Marks("package_energy_j"));
}

TEST_F(Devices, ASocketsPowerMeterCarriesABusyStepsEnergyIntoAQuietOne) {
    Json busy = one;
    busy["counters"]["package_energy"].update({{"level", true}, {"period_ns", second / 5}});
    Json quiet = later(busy, 10);
    quiet["counters"]["package_energy"]["scale"] = 0x1p-32 / 4;  // 375 J, against 0.4 s at 200 W
    merge_only({busy, quiet});
    EXPECT_THAT(report["steps"][0], Not(Marks("package_energy_j")));
    EXPECT_THAT(report["steps"][1], Marks("package_energy_j"));
    EXPECT_THAT(report["steps"][1], Marks("total_energy_j"));
    EXPECT_THAT(report["job"], Not(Marks("package_energy_j")));
}

TEST_F(Devices, EachNodeAddsItsWidestMeterWhenNodesDifferOrOneFails) {
    for (const bool has_failed_meter : {false, true}) {
        std::vector records{first, other, gpu_of(first, 1, {0}), gpu_of(other, 1, {1}), meter_of(first, 500)};
        if (has_failed_meter) records.push_back(unreadable(meter_of(other, 500), "it never moved"));
        merge_only(records);
        EXPECT_THAT(job("total_energy_j"), IsAbout(5000 + 1600 + sockets_j));
        EXPECT_THAT(job("node_energy_j"), IsNull());
        EXPECT_THAT(in_region({"solve"}, "node_energy_j"), IsNull());
        EXPECT_THAT(job("gpu_energy_j"), IsAbout(3200));
        EXPECT_EQ(scope(), "the whole node on 1 node; processor packages, DRAM and GPUs on 1 node");
    }
}

TEST_F(Devices, AUsedGpuCountsInEveryStepUnlessItIsHiddenFromOne) {
    Json afterwards = later(gpu_of(one, 1, {}), 10);
    merge_only({one, gpu_of(one, 1, {0}), later(one, 10), afterwards});
    EXPECT_THAT(job("gpu_energy_j"), IsAbout(3200));
    EXPECT_THAT(job("gpu_memory_bytes"), IsAbout(1000));
    EXPECT_THAT(report["steps"][1]["metrics"]["gpu_energy_j"], IsAbout(1600));
    afterwards["device"]["users"] = "hidden";
    merge_only({one, gpu_of(one, 1, {0}), later(one, 10), afterwards});
    EXPECT_THAT(job("gpu_energy_j"), IsAbout(1600));
    merge_only({one, gpu_of(one, 1, {0}), later(one, 10)});
    EXPECT_THAT(job("gpu_energy_j"), IsNull());
    EXPECT_THAT(report["steps"][0]["metrics"]["gpu_energy_j"], IsAbout(1600));
}

TEST_F(Devices, TwoLeadersAtOnceDoNotCountADeviceTwice) {
    const Json beside = later(socket_record("n1", 1, {0}, 1), 0);
    put(one);
    put(beside);
    for (const Json& meter : {meter_of(one, 500), meter_of(beside, 500)}) put_text(file_of(meter), meter.dump());
    merge();
    EXPECT_THAT(job("total_energy_j"), IsAbout(5000));
    EXPECT_THAT(in_region({"solve"}, "total_energy_j"), IsNull());
}

TEST_F(Devices, FindingsNameAnIdleGpuAndAThrottledOneAndWarningsWhatIsInDoubt) {
    Json idle = gpu_of(two, 1, {0}), hot = gpu_of(two, 2, {1});
    merge_only({two, idle, hot});
    for (const char* verdict : {"idle GPU", "throttled GPU", "crowded GPU"}) EXPECT_EQ(evidence(verdict), "none");
    set_counter(idle, "gpu_busy", "s", Rates(3, 0.02));
    idle["counters"]["gpu_busy"]["period_ns"] = 2 * second;
    set_counter(hot, "gpu_throttled", "s", {0, 1, 0});
    idle["device"].update({{"shared", true}, {"users", "by_variables"}});
    hot["counters"]["gpu_energy"]["level"] = true;
    merge_only({two, idle, hot});
    EXPECT_EQ(evidence("idle GPU"), "n1 GPU 0000:c1:00.0 was busy for 2% of the time, and took 1.60 kJ");
    EXPECT_EQ(evidence("throttled GPU"), "n1 GPU 0000:c2:00.0 was held back for 40% of the time");
    EXPECT_THAT(job("gpu_throttled_s"), IsAbout(2));
    EXPECT_THAT(warnings("gpu_shared"), HasSubstr("0000:c1:00.0"));
    EXPECT_THAT(warnings("gpu_by_variables"), HasSubstr("CUDA_VISIBLE_DEVICES"));
    EXPECT_EQ(report["devices"][1]["integrated"], true);
    EXPECT_THAT(summary, HasSubstr("integrated from readings"));
}

TEST_F(Devices, TheTotalOfRandomClustersIsTheSumOfEachNodesWidestMeters) {
    for (unsigned seed = 0; seed < 12; ++seed) {
        std::mt19937 bits{seed};
        std::vector<Json> records;
        double expected = 0;
        for (unsigned node = 0; node < 3; ++node) {
            const Json socket = socket_record("n" + std::to_string(node), 0, {node}, 3);
            records.push_back(socket);
            double gpus_j = 0, modules_j = 0;
            const bool has_modules = bits() % 4 == 0;
            for (unsigned number = bits() % 3; number > 0; --number) {
                const bool is_used = bits() % 3, works = bits() % 4;
                Json gpu = gpu_of(socket, number, is_used ? std::vector{node} : std::vector<unsigned>{});
                if (has_modules) set_watts(gpu, "module_energy", 400);
                records.push_back(works ? gpu : unreadable(gpu, "lost"));
                gpus_j += is_used && works ? 1600 : 0;
                modules_j += has_modules && works ? 4000 : 0;
            }
            const unsigned meter = bits() % 3;  // none, good or broken
            if (meter)
                records.push_back(meter == 1 ? meter_of(socket, 1000) : unreadable(meter_of(socket, 1000), "stuck"));
            expected += meter == 1 ? 10000 : modules_j > 0 ? modules_j : gpus_j + sockets_j;
        }
        merge_only(records);
        EXPECT_THAT(job("total_energy_j"), IsAbout(expected)) << seed;
    }
}

}  // namespace
}  // namespace jobmeter::merge::testing
