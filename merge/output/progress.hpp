// What the reports say only of a job that still runs.
#pragma once

#include "merge/output/reports.hpp"

namespace jobmeter::merge {

// Such as "RUNNING (saved 12 s ago)".
std::string running_phrase(const Run& run);
// Its present power and region. Empty where they are not known.
std::vector<std::string> recent_phrases(const Model& model);

// The keys `running`, `saved` and `recent` of report.json's job.
void write_progress(JsonWriter& json, const Model& model);

}  // namespace jobmeter::merge
