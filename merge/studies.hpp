// The merge's face to the commands that set runs against each other. These throw Error.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "merge/study/terms.hpp"

namespace jobmeter::merge {

// Writes compare.csv and compare.html into `folder`, and returns the summary for a terminal. Each place is a run
// folder, its report.json, or a folder of runs.
std::string compare(const std::vector<std::filesystem::path>& places, const std::filesystem::path& folder,
                    const StudyTerms& terms, bool shows_progress);

// The same, with sweep.csv and sweep.svg, of runs that have all succeeded.
std::string conclude_sweep(const std::vector<LabelledRun>& runs, const std::filesystem::path& folder,
                           const StudyTerms& terms);

// "8 ranks on 2 sockets of ...", or nothing if the run failed or is not complete.
std::optional<std::string> shape_if_succeeded(const std::filesystem::path& run);

}  // namespace jobmeter::merge
