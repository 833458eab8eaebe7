// A rank's pace is what its core counters count in a second. Visits at one pace are taken to need the same power and
// to move the same bytes.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "common/protocol/messages.hpp"

namespace jobmeter {

struct Pace {
    enum Count { cycles, instructions, flops, misses, counts };

    std::array<double, counts> per_s{};
};

// From 0 to 1: the largest relative difference in a count that is large enough to matter.
double distance(const Pace& a, const Pace& b);
// A time of which the share `of_b` went at the pace `b`.
Pace blend(const Pace& a, const Pace& b, double of_b);
// The share with which that blend comes nearest to `wanted`.
double best_share(const Pace& a, const Pace& b, const Pace& wanted);

// Finds a pace in the values of one plan of core counters.
class PaceFormula {
public:
    explicit PaceFormula(const CorePlan& plan);

    size_t values() const { return values_; }
    bool counts_misses() const;
    // Empty if a group that takes turns on the hardware has had none. An empty `before` is all zeros.
    std::optional<Pace> between(std::span<const std::uint64_t> before, std::span<const std::uint64_t> after,
                                double seconds) const;

private:
    struct Term {
        size_t group, value;  // where its group's two times are, and its count
        Pace::Count count;
        double weight;
    };

    std::vector<Term> terms_;
    size_t values_ = 0;
    bool takes_turns_;
};

}  // namespace jobmeter
