// The sockets' and devices' rates over time.
#pragma once

#include <vector>

#include "merge/model/model.hpp"

namespace jobmeter::merge {

struct TimeStep {
    uint64_t start_ns = 0, time_ns = 0;  // the first as in Run::offsets_ns
    unsigned region = 0;                 // of the job's tree: where the ranks spent most of it, innermost
    std::vector<Figure> rates;           // one for each of the series; of a sum, per second
};

// Those whose timelines add up to the quantity's; none if one of them is lacking.
std::vector<const Counter*> counters_of(const Run& run, const Record& record, Quantity quantity);

// In order, and each stretch once. Rates are missing and estimated as the socket's totals are.
std::vector<TimeStep> time_steps(const Model& model, size_t socket, std::span<const Shown> series);
std::vector<TimeStep> time_steps_of_device(const Model& model, size_t device, std::span<const Shown> series);

}  // namespace jobmeter::merge
