// A numerical model of ranks on one socket, sampled as the agent does, for which the truth is known.
#pragma once

#include <array>
#include <vector>

#include "merge/input/record.hpp"

namespace jobmeter::merge::testing {

struct Workload {
    unsigned regions = 3;
    double region_ms = 50;      // on average; each region has a length of its own
    double seconds = 3;         // for which the ranks go round the regions
    double imbalance = 0;       // the slowest rank takes this much longer, and the others then wait in one more region
    double drift = 0.2;         // of all rates, over seconds
    bool saturates = false;     // half of the ranks can take all the bandwidth
    bool side_by_side = false;  // odd ranks are always one region ahead
    bool shuffled = false;      // each round has another order
    bool under_one_parent = false;
};

struct Timeline {
    static constexpr std::array counters{Quantity::package_energy, Quantity::memory_read};

    Record record;
    std::array<std::vector<double>, counters.size()> truth;  // exclusive counts, by the record's region
};

Timeline simulate(const Workload& workload, unsigned seed);

}  // namespace jobmeter::merge::testing
