// The sockets' rates over time.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "merge/model/model.hpp"

namespace jobmeter::merge {

struct TimeSeries {
    std::string_view metric;
    Quantity counter;
};

inline constexpr std::array<TimeSeries, 4> time_series{{{"package_power_w", Quantity::package_energy},
                                                        {"dram_power_w", Quantity::dram_energy},
                                                        {"memory_bandwidth_bytes_per_s", Quantity::memory},
                                                        {"uncore_frequency_hz", Quantity::uncore_clock}}};

struct TimeStep {
    uint64_t start_ns = 0, time_ns = 0;  // from the start of the node's first rank
    unsigned region = 0;                 // of the job's tree: where the ranks spent most of it, innermost
    std::array<Figure, time_series.size()> rates;
};

// In order, and each stretch once. Rates are missing and estimated as the socket's totals are.
std::vector<TimeStep> time_steps(const Model& model, size_t socket);

}  // namespace jobmeter::merge
