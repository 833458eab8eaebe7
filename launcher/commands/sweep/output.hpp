#pragma once

#include "launcher/commands/sweep/analysis.hpp"

namespace jobmeter {

// The job and its largest regions, in 120 columns.
std::string sweep_table(const SweepAnalysis& analysis, const SweepTerms& terms);
std::string sweep_csv(const SweepAnalysis& analysis);
// Time, energy and energy-delay against the frequency, as a change from the default.
std::string sweep_svg(const SweepAnalysis& analysis);

}  // namespace jobmeter
