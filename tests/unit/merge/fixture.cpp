#include "tests/unit/merge/fixture.hpp"

#include <fstream>
#include <numeric>
#include <sstream>

#include "common/os/error.hpp"
#include "common/os/text.hpp"
#include "common/output/terminal.hpp"
#include "common/record/counters.hpp"

namespace jobmeter::merge::testing {
namespace {

constexpr const char* record_template = R"({
    "format": "jobmeter-record", "version": 2, "tool_version": "0.1.0", "run": "5f0c", "id": "a1", "sequence": 7,
    "finished": true, "start_ns": 5000000000, "time_ns": 10000000000, "busy_ns": null, "agent_cpu_ns": 20000000,
    "machine": {"processor": "Xeon", "model": "Ice Lake-SP", "kernel": "6.1.0", "boot_id": "b", "sockets": 1,
                "cpus": 8, "job_cpus": 8, "uncore_min_hz": 8e8, "uncore_max_hz": 2.2e9},
    "regions": [{"parent": null, "name": "solve"}, {"parent": 0, "name": "halo"}],
    "split": {"samples": 1000, "seconds": [4, 0, 4, 2], "own": [4, 0, 4, 2], "mixed": [], "apart": [0, 0, 0, 0],
              "calls": [0, 0, 1, 4], "thread_seconds": [0, 0, 4, 2]},
    "timeline": {"step_ns": 10000000000, "columns": [2]},
    "core_plans": [{"units": [], "smt": false, "exclude_kernel": true, "nominal_hz": 2e9, "unavailable": [
        {"counter": "cycles", "reason": "no core PMU", "remedy": "use real hardware"}]}],
    "unavailable": [], "members": [], "ranks": [], "notes": []})";

constexpr const char* rank_template = R"({
    "world": 0, "provisional": false, "start_ns": 5000000000, "time_ns": 10000000000, "ended": true, "exit_status": 0,
    "cpu_ns": 9000000000, "cpu_age_ns": 0, "marked_ns": 6000000000, "marker_ns": 1000000, "core_plan": 0, "core": [],
    "regions": [[0, 1, 6000000000], [1, 4, 2000000000]]})";

void expect_reasons_for_nulls(const Json& report) {
    std::set<std::string> explained;
    for (const Json& entry : report.at("unavailable")) explained.insert(entry.at("metric").get<std::string>());
    const auto check = [&](const Json& owner) {
        for (const char* key : {"metrics", "exclusive"}) {
            if (!owner.contains(key)) continue;
            for (const auto& item : owner.at(key).items()) {
                EXPECT_TRUE(!item.value().is_null() || explained.contains(item.key()))
                    << item.key() << " has no reason";
            }
        }
    };
    check(report.at("job"));
    for (const char* list : {"regions", "sockets", "ranks"}) {
        for (const Json& owner : report.at(list)) check(owner);
    }
}

}  // namespace

Json steady_counter(double scale, const std::vector<double>& seconds, const std::vector<double>& units_per_s) {
    Json counter = Json::parse(R"({"route": "perf", "gap_ns": 0, "gap_reason": "", "counted_fraction": 1.0,
                                   "unconfirmed": false, "timeline": [], "unit": "", "level": false, "period_ns": 0,
                                   "part_of": null})");
    std::vector<double> shares;
    double squares = 0;
    for (size_t column = 0; column < seconds.size(); ++column) {
        shares.push_back(seconds[column] * units_per_s[column] / scale);
        squares += shares.back() * units_per_s[column] / scale;
    }
    counter["count"] = std::llround(std::accumulate(shares.begin(), shares.end(), 0.0));
    counter["scale"] = scale;
    counter["peak_per_s"] = *std::ranges::max_element(units_per_s) / scale;
    counter["shares"] = shares;
    counter["squares"] = squares;
    return counter;
}

void describe_counters(Json& record) {
    for (const auto& [name, counter] : record["counters"].items()) {
        const record::CounterKind& kind = record::kind_named(name);
        if (&kind == &record::unknown_kind) continue;
        counter["unit"] = kind.unit;
        if (!counter.value("level", false)) counter["period_ns"] = kind.period_ns;
        counter["part_of"] = kind.part_of.empty() ? Json() : Json(kind.part_of);
    }
}

Json socket_record(const std::string& host, unsigned socket, const std::vector<unsigned>& ranks, unsigned world_size) {
    Json record = Json::parse(record_template);
    record["host"] = percent_encode(host);
    record["device"] = {{"kind", "socket"}, {"id", std::to_string(socket)}};
    record["machine"]["measured_sockets"].push_back(socket);
    record["worlds"].push_back(Json::parse(R"({"id": "77", "launcher": "openmpi"})"));
    record["worlds"][0]["size"] = world_size;
    const std::vector<double> seconds{4, 0, 4, 2};
    Json& counters = record["counters"];
    counters["package_energy"] = steady_counter(0x1p-32, seconds, {100, 0, 200, 150});
    counters["dram_energy"] = steady_counter(0x1p-16, seconds, {10, 0, 20, 15});
    counters["memory_read"] = steady_counter(64, seconds, {16e9, 0, 64e9, 32e9});
    counters["memory_write"] = steady_counter(64, seconds, {8e9, 0, 32e9, 16e9});
    counters["uncore_clock"] = steady_counter(1, seconds, {1e9, 0, 2e9, 2e9});
    describe_counters(record);
    for (const unsigned rank : ranks) {
        record["members"].push_back(std::vector{0U, rank});
        record["ranks"].push_back(Json::parse(rank_template));
        record["ranks"].back()["rank"] = rank;
    }
    return record;
}

Json lone_record() { return socket_record("n1", 0, {0}, 1); }

void set_regions(Json& record, const std::vector<std::string>& names) {
    const double each = 10.0 / static_cast<double>(names.size() + 1);
    std::vector seconds(names.size() + 2, each);
    seconds[1] = 0;
    Json& split = record["split"];
    split["seconds"] = split["own"] = split["thread_seconds"] = seconds;
    split["apart"] = std::vector(seconds.size(), 0);
    split["calls"] = std::vector(seconds.size(), 1);
    for (Json& counter : record["counters"]) {
        const double scale = counter["scale"], units_per_s = counter["count"].get<double>() * scale / 10;
        counter = steady_counter(scale, seconds, std::vector(seconds.size(), units_per_s));
    }
    Json rows = record["regions"] = Json::array();
    for (const std::string& name : names) {
        rows.push_back(std::vector<uint64_t>{rows.size(), 1, static_cast<uint64_t>(each * second)});
        record["regions"].push_back(Json::object());
        record["regions"].back()["parent"] = nullptr;
        record["regions"].back()["name"] = percent_encode(name);
    }
    for (Json& rank : record["ranks"])
        rank.update({{"regions", rows}, {"marked_ns", std::llround((10 - each) * second)}});
}

void set_core(Json& record, const std::string& method, unsigned width,
              const std::vector<std::vector<std::string>>& groups, const Json& values) {
    Json unit;
    unit["method"] = method;
    unit["width"] = width;
    unit["groups"] = groups;
    record["core_plans"][0]["units"].push_back(unit);
    record["core_plans"][0]["unavailable"].clear();
    for (Json& rank : record["ranks"]) {
        rank["core"].insert(rank["core"].end(), values.begin(), values.end());
        rank["cpu_ns"] = second;  // no more than the groups were enabled for
    }
}

void add_reading(Json& row, uint64_t visits, uint64_t window_ns, uint64_t unmeasured_ns, const Json& values) {
    for (const uint64_t count : {visits, window_ns, unmeasured_ns}) row.push_back(count);
    row.insert(row.end(), values.begin(), values.end());
}

void set_unavailable(Json& record, const std::string& counter, const std::string& reason, const std::string& remedy,
                     const std::string& cause) {
    record["counters"].erase(counter);
    record["unavailable"].push_back(
        CsvRow{{"counter", counter}, {"reason", reason}, {"remedy", remedy}, {"cause", cause}});
}

std::string read_file(const std::filesystem::path& path) {
    std::ostringstream text;
    text << std::ifstream{path}.rdbuf();
    return text.str();
}

RunFolder::RunFolder() {
    std::string name = std::filesystem::temp_directory_path() / "jobmeter-merge-XXXXXX";
    path_ = mkdtemp(name.data());
    std::filesystem::create_directory(path_ / "records");
}

RunFolder::~RunFolder() { std::filesystem::remove_all(path_); }

void RunFolder::put_text(const std::string& name, const std::string& text) const {
    std::filesystem::remove(path_ / "records" / name);  // ext4 waits for the disk when a file is overwritten
    std::ofstream{path_ / "records" / name} << text;
}

void RunFolder::put(Json record, const std::string& suffix) const {
    describe_counters(record);
    put_text(record["host"].get<std::string>() + ".socket" + record["device"]["id"].get<std::string>() + "." +
                 record["id"].get<std::string>() + suffix,
             record.dump());
}

void RunFolder::put_job(const std::string& run, const Json& exit_status) const {
    put_text("job.json", R"({"format": "jobmeter-job", "version": 1, "form": "outer", "command": ["mpirun", "./app"],)"
                         R"("run": ")" +
                             run + R"(", "exit_status": )" + exit_status.dump() + "}");
}

std::string RunFolder::all_reports() const {
    std::string all;
    for (const char* name : {"report.json", "report.csv", "ranks.csv", "timeline.csv", "report.html"})
        all += read_file(path_ / name);
    return all;
}

void MergeTest::merge(const std::vector<Json>& records) {
    for (const Json& record : records) put(record);
    summary = write_reports({path()});
    report = Json::parse(read_file(path() / "report.json"));
    expect_reasons_for_nulls(report);
    for (const std::string_view line : split(summary, '\n')) EXPECT_LE(display_width(line), 120) << line;
}

std::string MergeTest::refusal(const std::vector<std::filesystem::path>& folders) {
    try {
        write_reports(folders);
    } catch (const Error& error) {
        return std::string{error.what()} + "; " + error.remedy();
    }
    return "the merge did not refuse";
}

const Json& MergeTest::region(const std::vector<std::string>& names) const {
    for (const Json& entry : report.at("regions")) {
        if (entry.at("path") == Json(names)) return entry;
    }
    throw std::runtime_error("the report has no region " + names.back());
}

const Json& MergeTest::in_region(const std::vector<std::string>& names, const std::string& metric) const {
    return region(names).at("metrics").at(metric);
}

std::vector<std::string> MergeTest::reasons(const std::string& metric) const {
    std::vector<std::string> found;
    for (const Json& entry : report.at("unavailable")) {
        if (entry.at("metric") == metric) found.push_back(entry.at("reason"));
    }
    return found;
}

std::string MergeTest::warnings(const std::string& kind) const {
    std::string found;
    for (const Json& entry : report.at("warnings")) {
        if (entry.at("kind") == kind) found += entry.at("message").get<std::string>() + '\n';
    }
    return found;
}

std::vector<CsvRow> MergeTest::table(const std::string& name) const {
    const std::string text = read_file(path() / name);
    std::vector<std::vector<std::string>> lines{{""}};
    bool quoted = false;
    for (size_t at = 0; at < text.size(); ++at) {
        if (text[at] == '"' && !(quoted && text[at + 1] == '"')) {
            quoted = !quoted;
        } else if (!quoted && text[at] == ',') {
            lines.back().emplace_back();
        } else if (!quoted && text.compare(at, 2, "\r\n") == 0) {
            if (++at + 1 < text.size()) lines.push_back({""});
        } else {
            lines.back().back() += text[at];
            at += text[at] == '"';
        }
    }
    std::vector<CsvRow> rows(lines.size() - 1);
    for (size_t row = 0; row < rows.size(); ++row) {
        EXPECT_EQ(lines[row + 1].size(), lines[0].size());
        for (size_t i = 0; i < lines[0].size(); ++i) rows[row][lines[0][i]] = lines[row + 1].at(i);
    }
    return rows;
}

}  // namespace jobmeter::merge::testing
