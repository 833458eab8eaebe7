// Made-up runs for a study.
#pragma once

#include <gmock/gmock.h>

#include "merge/study/study.hpp"

namespace jobmeter::merge::study {

using ::testing::Contains, ::testing::ElementsAre, ::testing::HasSubstr, ::testing::Not, ::testing::StartsWith;

// One rank that spends all of it in "solve".
inline SavedReport made_up_run(Labels labels, double seconds, double joules) {
    SavedReport run;
    run.labels = std::move(labels);
    run.ranks = run.nodes = run.sockets = 1;
    run.complete = true;
    run.job = {{"time_s", Figure::real(seconds)}, {"package_energy_j", Figure::real(joules)}};
    run.regions[{"solve"}] = run.job;
    run.unmarked = {{"time_s", Figure::real(0)}, {"package_energy_j", Figure::real(0)}};
    return run;
}

inline Study study_of(const std::vector<SavedReport>& runs, StudyTerms terms = {}) {
    StudyBuilder builder(std::move(terms));
    for (const SavedReport& run : runs) builder.add(run);
    return std::move(builder).finish();
}

}  // namespace jobmeter::merge::study
