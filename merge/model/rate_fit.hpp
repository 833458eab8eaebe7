// The least-squares fit of a rate to each column of a socket's split. docs/method.md explains it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "merge/input/record.hpp"

namespace jobmeter::merge {

// In units of the counter's mean rate.
struct Rates {
    std::vector<double> rates;
    // Row c holds `draws` numbers. The squared length of a weighted sum of rows is the variance of that sum of rates.
    std::vector<double> deviations;
    size_t draws = 0;
};

class RateFit {
public:
    explicit RateFit(const Split& split);
    ~RateFit();

    // The pairs that the fit uses, and each column's seconds in pairs that the agent or the fit left out.
    const std::vector<Mixing>& pairs() const;
    const std::vector<double>& left_out() const;

    // `shares` and `squares` are a Counter's, for a mean rate of 1. Empty if the sums contradict one another.
    std::optional<Rates> solve(std::span<const double> shares, double squares);

private:
    struct System;
    std::unique_ptr<System> system_;
};

}  // namespace jobmeter::merge
