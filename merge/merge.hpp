// The merge's face to the launcher: records in, reports out.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace jobmeter::merge {

struct Options {
    unsigned threads = 0;          // 0: as many as this process has CPUs, within reason
    bool progress = false;         // on stderr, once the merge has taken two seconds
    bool job_has_ended = false;    // the caller knows that, whatever the folders show
    std::filesystem::path output;  // for the reports, in place of the first folder
};

// Merges the records of these run folders, replaces the reports in the first, and returns the summary for a
// terminal. Throws Error, with nothing overwritten, where no report can be made.
std::string write_reports(const std::vector<std::filesystem::path>& folders, const Options& options = {});

// Compares two runs, each a run folder, its report.json or a folder of repeats. Throws Error where one cannot be read.
std::string diff(const std::filesystem::path& a, const std::filesystem::path& b, bool as_json);

// Whether a metric or a CSV column has this name, so that an event of the user's cannot.
bool is_reserved_name(std::string_view name);

// What the table of metrics says of one, to a command that shows it.
struct MetricInView {
    std::string name, label;
    std::string phrase = "{}";  // {} stands for the figure with its unit
    double factor = 1;          // from the report's unit to this one:
    std::string unit;
    std::vector<std::string> counters;  // of a socket, whose routes lead to it; none if the ranks count it
    std::string explained_by;           // the metric whose entry in `unavailable` says why it is missing
    double low = 0, high = 0;           // what is plausible, in `unit`,
    bool adds_over_sockets = false;     // of one socket,
    bool while_reading = false;         // while a load reads memory, or else computes
    bool is_optional = false;           // a report may lack it altogether
};

std::vector<MetricInView> doctor_readings();
std::vector<MetricInView> doctor_checks();
std::vector<MetricInView> doctor_bytes();  // main memory's before that of any other

}  // namespace jobmeter::merge
