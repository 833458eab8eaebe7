// Every output follows the table of metrics.
#include <fmt/format.h>

#include "common/os/text.hpp"
#include "merge/output/reports.hpp"
#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

using ::testing::ContainsRegex;

class Views : public MergeTest {
protected:
    // Writes the reports of two nodes with this row in the place of one that they have no use for.
    void report_with(const Metric& row) {
        for (const unsigned rank : {0, 1}) {
            Json record = socket_record(rank ? "n2" : "n1", 0, {rank}, 2);
            for (Json& counter : record["counters"]) counter["timeline"] = std::vector{counter["count"]};
            put(record);
        }
        Workers workers;
        Model model = build_model(take_stock(read_folders({path()}, workers)), workers);
        *std::ranges::find(model.metrics, "tma_smt_contention", &Metric::name) = row;
        model.spreads = spread_over_nodes(model);
        for (const auto& [name, write] : {std::pair{"report.json", &write_report_json},
                                          {"report.csv", &write_report_csv},
                                          {"timeline.csv", &write_timeline_csv},
                                          {"report.html", &write_report_html}}) {
            StagedFile file{path() / name};
            write(model, file, workers);
            file.close();
            file.replace_target();
        }
        summary = jobmeter::merge::summary(model);
        report = Json::parse(read_file(path() / "report.json"));
        const std::string text = read_file(path() / "report.html"), opening = "application/json\">";
        const size_t start = text.find(opening) + opening.size();
        page = Json::parse(text.substr(start, text.find('<', start) - start));
    }

    std::string label_on_page(const std::string& list, const std::string& metric) const {
        for (const Json& shown : page.at(list)) {
            if (shown["metric"] == metric) return shown["label"];
        }
        return "none";
    }

    Json page;
};

TEST_F(Views, AMadeUpRowIsShownWhereItSays) {
    using namespace view;
    const auto per_second = [](const Sums& sums, Quantity sum) {
        return ratio(sums[sum], sums[Quantity::time], too_large);
    };
    report_with({"spill_per_s",
                 "B/s",
                 MetricKind::rate,
                 "",
                 "spilt bytes / time_s",
                 Quantity::memory_write,
                 per_second,
                 {Display::giga},
                 {{headline, "Waste", "spilling {}"},
                  {main_table | over_nodes, "spill"},
                  {page_tile | page_table | over_time | socket_heat, "Spilling"}}});
    EXPECT_THAT(job("spill_per_s"), IsAbout(38.4e9));
    EXPECT_EQ(report["spread"].back()["metric"], "spill_per_s");
    EXPECT_THAT(summary, HasSubstr("\nWaste     spilling 38.4 GB/s\n"));
    EXPECT_THAT(summary, ContainsRegex(" spill\n.* GB/s\n.*\n\\(job\\) [^\n]* 38.4\n"));
    EXPECT_EQ(table("report.csv")[0]["spill_per_s"], "38400000000.0");
    EXPECT_EQ(table("timeline.csv")[0]["spill_per_s"], "19200000000.0");
    for (const char* list : {"tiles", "columns", "lines"})
        EXPECT_EQ(label_on_page(list, "spill_per_s"), "Spilling") << list;
    EXPECT_EQ(page["timeline"]["series"]["spill_per_s"], Json::parse("[38.4e9]"));
    EXPECT_EQ(page["socketHeat"]["rows"].back()["label"], "Spilling");
    EXPECT_THAT(diff(path(), path(), false), ContainsRegex("spill_per_s *\n.* A B/s "));
}

TEST_F(Views, ARowThatNamesNoViewGetsColumnsUnderItsName) {
    report_with({"fan_energy_j", "J", MetricKind::sum, "fans", "count x scale", Quantity::dram_energy});
    EXPECT_THAT(summary, ContainsRegex(" fan_energy_j\n +J\n-+\nsolve +220\n"));
    EXPECT_NEAR(std::stod(table("report.csv")[0]["exclusive_fan_energy_j"]), 80, 1e-9);
    EXPECT_EQ(label_on_page("extraColumns", "fan_energy_j"), "fan_energy_j");
    EXPECT_THAT(diff(path(), path(), false), HasSubstr("fan_energy_j"));
}

TEST(MetricTable, GivesTheDoctorAndTheSweepTheirMetrics) {
    const std::vector<MetricInView> readings = doctor_readings();
    const auto traffic = std::ranges::find(readings, "Memory traffic", &MetricInView::label);
    ASSERT_NE(traffic, readings.end());
    EXPECT_EQ(traffic->unit, "GB/s");
    EXPECT_EQ(traffic->explained_by, "memory_bytes");
    EXPECT_THAT(traffic->counters, ElementsAre("memory_read", "memory"));
    for (const MetricInView& check : doctor_checks()) EXPECT_LT(check.low, check.high) << check.name;
    EXPECT_EQ(shown_in(built_in_metrics(), view::sweep_energy).front().metric->name, "package_energy_j");
    for (const Control& control : controls) EXPECT_TRUE(find_metric(built_in_metrics(), control.metric));
}

TEST(MetricTable, AgreesWithTheManualOnUnitsAndWithTheSchemaOnKinds) {
    const std::filesystem::path docs{JOBMETER_DOCS};
    const std::string manual = read_file(docs / "metrics.md");
    const Json schema = Json::parse(read_file(docs / "schemas/report.schema.json"))["$defs"]["metrics"]["properties"];
    std::map<std::string, std::string> units;  // from the rows that begin with metrics, of the tables that have units
    bool has_units = false;
    for (const std::string_view line : split(manual, '\n')) {
        if (!line.starts_with("| `") && !line.starts_with("|-")) has_units = line.starts_with("| Metric | Unit |");
        if (!has_units || !line.starts_with("| `")) continue;
        const size_t end_of_names = line.find('|', 1), end_of_unit = line.find('|', end_of_names + 1);
        std::string unit{line.substr(end_of_names + 1, end_of_unit - end_of_names - 1)};
        std::erase(unit, ' ');
        for (const std::string_view word : split(line.substr(0, end_of_names), '`')) {
            if (std::islower(word.empty() ? 0 : word[0])) units.emplace(word, unit);
        }
    }
    EXPECT_EQ(units.size(), built_in_metrics().size());
    EXPECT_EQ(schema.size(), built_in_metrics().size());
    for (const Metric& metric : built_in_metrics()) {
        const std::string name{metric.name};
        EXPECT_THAT(units, Contains(std::pair<const std::string, std::string>{name, metric.unit}));
        const bool counted = metric.kind == MetricKind::sum && (metric.unit.empty() || metric.unit == "B");
        const char* type = metric.kind == MetricKind::share              ? "share"
                           : counted || metric.kind == MetricKind::index ? "whole"
                                                                         : "real";
        EXPECT_EQ(schema.value(name, Json::object()).value("$ref", ""), fmt::format("#/$defs/{}", type)) << name;
    }
}

TEST_F(Views, PowerLimitedTimeIsNotMissedForLackOfRightsButForOtherCauses) {
    for (const Cause cause : {Cause::denied, Cause::stalled}) {
        Model model = [&] {
            Workers workers;
            put(lone_record());
            return build_model(take_stock(read_folders({path()}, workers)), workers);
        }();
        model.unavailable.note(*find_metric(model.metrics, "power_limited_s"),
                               {.reason = "the MSR is silent", .cause = cause}, Scope::run, nullptr);
        EXPECT_EQ(jobmeter::merge::summary(model).find("power-limited time") == std::string::npos,
                  cause == Cause::denied);
    }
}

// The example in docs/method.md.
TEST_F(Views, TheManualsExampleOfTheSplitIsRight) {
    Json record = socket_record("n1", 0, {0, 1}, 2);
    set_regions(record, {"compute", "wait"});
    record["split"].update(Json::parse(R"({"seconds": [0, 0, 6, 4], "own": [0, 0, 5, 3], "mixed": [[2, 3, 1]],
                                           "thread_seconds": [0, 0, 12, 8], "calls": [0, 0, 2, 2]})"));
    Json energy = record["counters"]["package_energy"];
    energy.update(Json::parse(R"({"scale": 1, "count": 1600, "shares": [0, 0, 1100, 500], "peak_per_s": 200})"));
    energy["squares"] = 4 * 200 * 200 + 4 * 150 * 150 + 2 * 100 * 100;
    record["counters"] = Json::object({{"package_energy", energy}});
    merge({record});
    EXPECT_THAT(in_region({"compute"}, "package_energy_j"), IsAbout(1200));
    EXPECT_THAT(in_region({"wait"}, "package_energy_j"), IsAbout(400));
    EXPECT_THAT(region({"wait"}), Not(Marks("package_energy_j")));
    EXPECT_THAT(read_file(std::filesystem::path{JOBMETER_DOCS} / "method.md"),
                HasSubstr("| `compute` | 6 s | 1,100 J | 200 W | 1,200 J |\n| `wait` | 4 s | 500 J | 100 W | 400 J |"));
}

TEST_F(Views, OtherWorkIsNeverMoreThanTheCpusCanDo) {
    Json record = lone_record();
    record["busy_ns"] = 3000 * second;
    merge({record});
    EXPECT_THAT(warnings("other_work"), HasSubstr("up to 7.1 CPUs busy"));  // of 8, with 0.9 for the rank
}

}  // namespace
}  // namespace jobmeter::merge::testing
