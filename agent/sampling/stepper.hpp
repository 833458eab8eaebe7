// Turns a source's readings into steps: without wraps, and scaled where it was multiplexed. A stall is a stretch in
// which it stood still, leapt or could not be read, and is filled in at the rate before.
#pragma once

#include "agent/sampling/reading.hpp"

namespace jobmeter {

struct Step {
    std::vector<std::uint64_t> counts;  // one for each of the source's counters
    std::vector<std::uint64_t> parts;   // of those: one for each value of each group; empty in a stall
    Nanoseconds stall = 0;              // the time for which they are filled in
    std::string stall_reason;
    bool stood_still = false;  // the stall is of that kind
    double counted_fraction = 1;
    // Of its groups, on average: the time between their last two reads, and the moment of the latter.
    double seconds = 0;
    Nanoseconds read_at = 0;
};

class Stepper {
public:
    Stepper(const Source& source, double unit, const CounterSet& set, Reading first);

    Step advance(Reading reading);

    // Units per count. It can rise during the run, once the counts give away a kernel's wrong unit.
    double scale() const;
    bool has_advanced() const { return has_advanced_; }

private:
    struct GroupHistory {
        std::vector<double> per_ns;
        Nanoseconds starved = 0;
    };

    std::uint64_t difference(std::uint64_t now, std::uint64_t before) const;
    // These return what is wrong with the step, if anything.
    std::string measure(const Reading& reading, Nanoseconds interval, Step& step);
    std::string judge(Step& step, Nanoseconds interval);

    const Source& source_;
    double scale_, plausible_per_s_;
    bool may_rest_, has_advanced_ = false;
    Reading last_;
    std::vector<GroupHistory> history_;
    std::vector<double> last_per_ns_;
    double peak_per_ns_ = 0;
    Nanoseconds still_ = 0, still_filled_ = 0;
    std::uint64_t bits_seen_ = 0;
};

}  // namespace jobmeter
