// Divides a socket's counter among its regions, and says how far off each part may be. See docs/method.md.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "merge/input/record.hpp"
#include "merge/model/rate_fit.hpp"

namespace jobmeter::merge {

// All vectors are by the record's region. Errors are fractions of the total, and hold the truth 95 times in 100.
struct Division {
    std::vector<double> fractions;  // exclusive; never negative, and they add up to 1
    std::vector<double> exclusive_errors, inclusive_errors;
};

inline double sum_of(const std::vector<double>& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

// Adds to each region what is nested in it.
template <class T>
std::vector<T> with_nested(const Record& record, std::vector<T> values) {
    for (size_t region = values.size() - 1; region > 0; --region)
        values[record.regions[region].parent] += values[region];
    return values;
}

// The total is exact, so a part is off by no more than all the rest is.
inline double inside_or_outside(const std::vector<double>& with_nested, size_t region) {
    return std::max(0.0, std::min(with_nested[region], with_nested[0] - with_nested[region]));
}

// Any part, of these seconds, may have met the read that was furthest from the markers'.
inline double worst_offset_within(const Counter& counter, double seconds) {
    return std::min(seconds, to_seconds(counter.longest_offset_ns));
}

// From the split's columns to the record's regions.
std::vector<double> by_region(const Record& record, const std::vector<double>& by_column);

// Where the record shares the counter out by cache misses too, tests the fit's division against that, and takes the
// better of the two. `stays` are each region's, on the mean rank.
void consult_misses(const Record& record, const Counter& counter, std::span<const double> stays, Division& division);

class Splitter {
public:
    explicit Splitter(const Record& record);

    // Exclusive, by region.
    const std::vector<double>& seconds() const { return seconds_; }

    Division divide(const Counter& counter);

private:
    struct Fitted;
    struct Part;

    std::vector<double> kinds_by_region(const std::vector<double>& by_kind) const;
    unsigned region_of_kind(size_t kind) const { return Split::region_of(kinds_.columns[kind]); }
    void measure_mixing();
    double stays_in(size_t region) const;
    double bias_of_short_visits(const Fitted& fitted, size_t region) const;
    Excess hidden_excess(const Fitted& fitted) const;
    void allow_for_saturation(const Fitted& fitted, double misfit, Excess& excess) const;
    void judge(const Fitted& fitted, Division& division) const;
    std::vector<double> errors_of(const Deviations& deviations, bool inclusive) const;

    const Record& record_;
    record::Kinds kinds_;
    RateFit fit_;
    std::vector<double> seconds_, left_out_;
    std::vector<double> apart_;                            // for each of the fit's pairs
    std::vector<double> apart_across_;                     // the same, but 0 for two kinds of one region
    std::vector<double> visit_seconds_;                    // of one stay with nothing nested; infinite if unknown
    std::vector<double> entries_per_s_;                    // of the region with what is nested in it
    std::vector<double> mixed_alone_, mixed_with_nested_;  // seconds for which it shared samples with other regions
};

}  // namespace jobmeter::merge
