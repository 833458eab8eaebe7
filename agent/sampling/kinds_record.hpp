#pragma once

#include "agent/sampling/pace_reader.hpp"
#include "agent/sampling/socket_counters.hpp"
#include "common/record/record.hpp"

namespace jobmeter {

// Adds the sums by kind of visit to a record that has its split and its counters, if any pace was measured.
void add_kinds(const PaceReader& paces, const std::vector<CounterInfo>& counters, record::Record& record);

}  // namespace jobmeter
