// Divides a socket's counter among its regions, and says how far off each part may be. See docs/method.md.
#pragma once

#include <vector>

#include "merge/input/record.hpp"
#include "merge/model/rate_fit.hpp"

namespace jobmeter::merge {

// All vectors are by the record's region. Errors are fractions of the total, and about two standard errors.
struct Division {
    std::vector<double> fractions;  // exclusive; never negative, and they add up to 1
    std::vector<double> exclusive_errors, inclusive_errors;
};

// Adds to each region what is nested in it.
template <class T>
std::vector<T> with_nested(const Record& record, std::vector<T> values) {
    for (size_t region = values.size() - 1; region > 0; --region)
        values[record.regions[region].parent] += values[region];
    return values;
}

class Splitter {
public:
    explicit Splitter(const Record& record);

    // Exclusive, by region.
    const std::vector<double>& seconds() const { return seconds_; }

    Division divide(const Counter& counter);

private:
    struct Fitted;
    struct Part;

    std::vector<double> by_region(const std::vector<double>& by_column) const;
    void measure_mixing();
    double bias_of_short_visits(const Fitted& fitted, size_t region) const;
    double error_where_the_model_fails(const Fitted& fitted, size_t region) const;
    void judge(const Fitted& fitted, Division& division) const;
    std::vector<double> standard_errors(const Rates& rates, bool inclusive) const;

    const Record& record_;
    RateFit fit_;
    std::vector<double> seconds_, left_out_, apart_;
    std::vector<double> visit_seconds_;                    // of one stay with nothing nested; infinite if unknown
    std::vector<double> entries_per_s_;                    // of the region with what is nested in it
    std::vector<double> mixed_alone_, mixed_with_nested_;  // seconds for which it shared samples with other regions
};

}  // namespace jobmeter::merge
