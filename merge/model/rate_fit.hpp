// The least-squares fit of a rate to each kind of visit on a socket. docs/method.md explains it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "merge/input/record.hpp"

namespace jobmeter::merge {

// Row k holds `draws` numbers for kind k. The length of a weighted sum of rows is the error of that sum of rates.
struct Deviations {
    std::vector<double> rows;
    size_t draws = 0;
};

// In units of the counter's mean rate.
struct Rates {
    std::vector<double> rates;
    Deviations noise;    // standard errors
    double scatter = 0;  // of a sample about the fit
};

// By how much kinds may run faster while other ranks are elsewhere: for reasons of each region, or all for one.
struct Excess {
    std::vector<double> of_each, together;
};

class RateFit {
public:
    RateFit(const record::Kinds& kinds, double samples);
    ~RateFit();

    // The pairs that the fit uses, and each kind's seconds in pairs that the agent or the fit left out.
    const std::vector<Mixing>& pairs() const;
    const std::vector<double>& left_out() const;

    // `shares` and `squares` are a Counter's, for a mean rate of 1. Empty if the sums contradict one another.
    std::optional<Rates> solve(std::span<const double> shares, double squares);

    // After solve(): how its rates may be off, because of that excess or because kinds at one pace differ. `apart`
    // has, for each of pairs(), the seconds in which ranks and not just moments were mixed.
    Deviations shifts(std::span<const double> rates, const Excess& excess, std::span<const double> apart) const;

private:
    struct System;
    std::unique_ptr<System> system_;
};

}  // namespace jobmeter::merge
