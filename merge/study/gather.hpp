// From the places that a user names to the runs that count.
#pragma once

#include <functional>

#include "merge/base/workers.hpp"
#include "merge/study/saved_report.hpp"

namespace jobmeter::merge::study {

// Whether it is a folder of runs, and no run itself.
bool holds_runs(const std::filesystem::path& place);

// Each place is a run folder, its report.json, or a folder with runs somewhere below it. Gives `take` each run that
// succeeded, once, and returns notes on the others. Throws Error for a place that does not exist, or if no run counts.
std::vector<std::string> gather_runs(const std::vector<std::filesystem::path>& places, Workers& workers,
                                     const std::function<void(SavedReport&)>& take);

}  // namespace jobmeter::merge::study
