// A socket's counters over time, in a bounded number of equal steps: when they are full, neighbours are joined.
#pragma once

#include <map>

#include "agent/sampling/split_sums.hpp"
#include "common/os/clock.hpp"

namespace jobmeter {

class Timeline {
public:
    static constexpr size_t max_steps = 256;

    struct Step {
        std::vector<double> counts;
        std::map<size_t, double> seconds;  // of its longest columns

        size_t longest_column() const;
    };

    // A sample that lasted from the end of the last one until `end`, counted from the start.
    void add(Nanoseconds end, std::span<const SplitSums::Part> parts, std::span<const double> counts);

    Nanoseconds step_length() const { return step_length_; }
    const std::vector<Step>& steps() const { return steps_; }

private:
    void halve();

    Nanoseconds step_length_ = 10 * millisecond, end_ = 0;
    std::vector<Step> steps_;
};

}  // namespace jobmeter
