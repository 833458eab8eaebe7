// Small, valid records to alter, and a run folder to merge them in.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "merge/merge.hpp"

namespace jobmeter::merge::testing {

using Json = nlohmann::json;
using CsvRow = std::map<std::string, std::string>;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr uint64_t second = 1'000'000'000;

// Ten seconds on a node with one socket, in which the ranks spend 6 s in "solve", 2 s of them in "solve/halo". The
// socket takes 100 W outside, 200 W in solve itself and 150 W in halo: 1,500 J. No core counters.
Json socket_record(const std::string& host, unsigned socket, const std::vector<unsigned>& ranks, unsigned world_size);

// A counter that runs at one rate in each column of the split.
Json steady_counter(double scale, const std::vector<double>& seconds, const std::vector<double>& units_per_s);

// Gives the counters that jobmeter knows by name their unit and period. RunFolder::put does so too.
void describe_counters(Json& record);

// The only record of a one-rank job.
Json lone_record();

// Gives the record these top-level regions, which share its time and counts evenly with the time outside.
void set_regions(Json& record, const std::vector<std::string>& names);

// Gives every rank one kind of core with these groups, and `values` for its whole run.
void set_core(Json& record, const std::string& method, unsigned width,
              const std::vector<std::vector<std::string>>& groups, const Json& values);

// Appends to a row of a rank's regions what the main thread read there.
void add_reading(Json& row, uint64_t visits, uint64_t window_ns, uint64_t unmeasured_ns, const Json& values);

void set_unavailable(Json& record, const std::string& counter, const std::string& reason, const std::string& remedy,
                     const std::string& cause = "unknown");

std::string read_file(const std::filesystem::path& path);

class RunFolder {
public:
    RunFolder();
    RunFolder(const RunFolder&) = delete;
    RunFolder& operator=(const RunFolder&) = delete;
    ~RunFolder();

    const std::filesystem::path& path() const { return path_; }
    void put_text(const std::string& name, const std::string& text) const;
    void put(Json record, const std::string& suffix = ".json") const;
    void put_job(const std::string& run = "5f0c", const Json& exit_status = 0) const;
    std::string all_reports() const;

private:
    std::filesystem::path path_;
};

class MergeTest : public ::testing::Test, protected RunFolder {
protected:
    // Also checks what every report promises: each null has its reason, and the summary fits a terminal.
    void merge(const std::vector<Json>& records = {});

    // The cause and the remedy with which the merge refuses.
    static std::string refusal(const std::vector<std::filesystem::path>& folders);

    const Json& job(const std::string& metric) const { return report.at("job").at("metrics").at(metric); }
    const Json& region(const std::vector<std::string>& names) const;
    const Json& in_region(const std::vector<std::string>& names, const std::string& metric) const;
    bool complete() const { return report.at("job").at("complete"); }
    std::vector<std::string> reasons(const std::string& metric) const;
    std::string warnings(const std::string& kind) const;
    std::vector<CsvRow> table(const std::string& name) const;

    Json report;
    std::string summary;
};

MATCHER_P(IsAbout, expected, "") {
    return arg.is_number() && std::abs(arg.template get<double>() - expected) <= 1e-4 * std::abs(expected) + 1e-12;
}

MATCHER(IsNull, "") { return arg.is_null(); }

MATCHER_P(Marks, metric, "") {
    const Json& marked = arg.at("estimated");
    return std::find(marked.begin(), marked.end(), metric) != marked.end();
}

}  // namespace jobmeter::merge::testing

namespace nlohmann {
// Else GoogleTest takes a JSON value for a container of itself.
inline void PrintTo(const json& value, std::ostream* stream) { *stream << value.dump(); }
}  // namespace nlohmann
