#pragma once

#include <vector>

#include "merge/input/record.hpp"

namespace jobmeter::merge {

// Gives each counter that is not built into the merge a quantity and the name of its metric. Where records disagree on
// a counter's unit, it becomes unavailable in all but those that agree with the first.
Quantities find_further_counters(std::vector<Record>& records);

}  // namespace jobmeter::merge
