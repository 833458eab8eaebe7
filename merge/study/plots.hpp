// What a study's charts show.
#pragma once

#include "merge/study/chart.hpp"
#include "merge/study/study.hpp"

namespace jobmeter::merge::study {

// Energy against time, or without energy each group's time; and where ranks or threads vary, the speed-up.
std::vector<Chart> charts_of(const Study& study, const Subject& subject);

}  // namespace jobmeter::merge::study
