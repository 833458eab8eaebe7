// Turns a source's readings into steps: without wraps, scaled where it was multiplexed, and filled in at the rate
// before wherever it stood still, jumped or could not be read.
#pragma once

#include "agent/sampling/reading.hpp"

namespace jobmeter {

constexpr const char* stood_still = "it stood still";

struct Step {
    std::vector<std::uint64_t> counts;  // one for each of the source's counters
    std::vector<std::uint64_t> parts;   // of those: one for each value of each gauge; empty in a gap
    Nanoseconds gap = 0;                // the time for which they are filled in
    std::string gap_reason;
    double counted_fraction = 1;
};

class Stepper {
public:
    Stepper(const Source& source, double unit, const Quantity& quantity, Reading first);

    Step advance(Reading reading);

    // Units per count. It can rise during the run, once the counts give away a kernel's wrong unit.
    double scale() const;
    bool has_advanced() const { return has_advanced_; }

private:
    struct GaugeHistory {
        std::vector<double> per_ns;
        Nanoseconds starved = 0;
    };

    std::uint64_t difference(std::uint64_t now, std::uint64_t before) const;
    // These return what is wrong with the step, if anything.
    std::string measure(const Reading& reading, Nanoseconds interval, Step& step);
    std::string judge(const Step& step, Nanoseconds interval);

    const Source& source_;
    double scale_, plausible_per_s_;
    bool may_rest_, has_advanced_ = false;
    Reading last_;
    std::vector<GaugeHistory> history_;
    std::vector<double> last_per_ns_;
    double peak_per_ns_ = 0;
    Nanoseconds still_ = 0, still_filled_ = 0;
    std::uint64_t bits_seen_ = 0;
};

}  // namespace jobmeter
