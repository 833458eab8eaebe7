// The merge's face to the launcher: records in, reports out.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace jobmeter::merge {

struct Options {
    unsigned threads = 0;   // 0: as many as this process has CPUs, within reason
    bool progress = false;  // on stderr, once the merge has taken two seconds
    int last_status = 1;    // this process exits with it if memory runs out where nothing can be thrown
};

// Merges the records of these run folders, replaces the reports in the first, and returns the summary for a
// terminal. Throws Error, with nothing overwritten, where no report can be made.
std::string write_reports(const std::vector<std::filesystem::path>& folders, const Options& options = {});

// Compares two runs, each a run folder or its report.json. Throws Error where one cannot be read.
std::string diff(const std::filesystem::path& a, const std::filesystem::path& b, bool as_json);

// Whether a metric or a CSV column has this name, so that an event of the user's cannot.
bool is_reserved_name(std::string_view name);

}  // namespace jobmeter::merge
