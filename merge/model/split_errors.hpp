// How far off a region's parts of the sockets' counters may be, and with them each metric that rests on one.
#pragma once

#include "merge/base/metrics.hpp"
#include "merge/model/tally.hpp"

namespace jobmeter::merge {

bool is_split(const Metric& metric, const Quantities& quantities);

class SplitErrors {
public:
    SplitErrors() = default;  // of figures that are not split
    SplitErrors(const Quantities& quantities, const Tallies& tallies);

    // For each metric, the half-width of an interval that holds the truth 95 times in 100, if it is split and known.
    std::vector<Figure> of(std::span<const Metric> metrics, const Quantities& quantities, const Sums& sums) const;

private:
    std::vector<double> of_counters_;
};

}  // namespace jobmeter::merge
