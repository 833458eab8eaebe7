#include "merge/model/nested_counts.hpp"

#include <algorithm>
#include <numeric>

namespace jobmeter::merge {
namespace {

const Absent nested_not_read{"core counters were not read in the regions nested in it",
                             "mark those on the main thread, around longer stretches",
                             {},
                             Cause::unsampled};

constexpr double tolerable_doubt = 0.1;

// How far a count may be off, as a part of it.
enum Certainty { all_counted, scaled_up, only_estimated };
constexpr std::array<double, 3> doubt_of{0, 0.05, 1};

Certainty certainty_of(const Figure& figure, bool is_extrapolated) {
    return figure.estimated() ? only_estimated : is_extrapolated ? scaled_up : all_counted;
}

bool is_share(Quantity quantity) { return quantity > Quantity::slots && is_topdown(quantity); }

// What is nested directly in one region, for one quantity.
struct Nested {
    Nested(const Family& family, Quantity quantity) {
        doubtful_ns = family.parent.extrapolated ? doubt_of[scaled_up] * to_double(family.own_ns) : 0;
        for (const RankRegion* child : family.children) {
            const Figure& figure = child->sums[quantity];
            const double time_ns = to_double(child->time_ns);
            if (figure.known()) sum += figure;
            if (!figure.known()) unread_ns += time_ns;
            doubtful_ns += time_ns * (figure.known() ? doubt_of[certainty_of(figure, child->extrapolated)] : 1);
            if (family.parent.extrapolated) doubtful_ns += doubt_of[scaled_up] * time_ns;
        }
    }

    Figure sum;
    double unread_ns = 0, doubtful_ns = 0;
};

// Shares of top-down may go below zero here: clamping each rank's would bias their sum.
Figure remainder_of(const Family& family, Quantity quantity) {
    const Figure& all = family.parent.sums[quantity];
    if (!all.known()) return all;
    const Nested nested{family, quantity};
    const double own_ns = to_double(family.own_ns);
    if (nested.unread_ns > 0.25 * own_ns) return Figure::missing(nested_not_read);
    Figure rest = Figure::real(all.value() - nested.sum.value());
    if (all.is_count()) rest = Figure::whole(all.count() - std::min(all.count(), nested.sum.count()));
    if (nested.unread_ns > 0) rest = rest.scaled(own_ns / (own_ns + nested.unread_ns));
    const bool is_used_up = !is_share(quantity) && nested.doubtful_ns > 0 && nested.sum.value() > 0.999 * all.value();
    return rest.estimated_if(all.estimated() || is_used_up || nested.doubtful_ns > tolerable_doubt * own_ns);
}

// The shares go with the slots, and stay as certain as they were. Counts are rounded down, so that their sum fits too.
void rescale(Sums& sums, Quantity quantity, double factor) {
    if (quantity == Quantity::slots) {
        for (const Quantity part : topdown_quantities) sums[part] = sums[part].scaled(factor);
        return;
    }
    Figure& figure = sums[quantity];
    if (figure.value() == 0 || factor == 1) return;
    const bool is_doubtful = figure.estimated() || std::abs(factor - 1) > tolerable_doubt;
    const bool is_small_count = figure.is_count() && figure.value() * factor < 0x1p62;
    figure = is_small_count ? Figure::whole(static_cast<uint64_t>(figure.value() * factor)) : figure.scaled(factor);
    figure = figure.estimated_if(is_doubtful);
}

// Factors of the form exp(-pressure x doubt), with which the amounts make `room`.
std::array<double, 3> shrinking_factors(const std::array<double, 3>& amounts, double room) {
    const std::array<double, 3> give{1e-4, doubt_of[scaled_up], doubt_of[only_estimated]};
    std::array<double, 3> factors{1, 1, 1};
    const auto total = [&] { return std::inner_product(amounts.begin(), amounts.end(), factors.begin(), 0.0); };
    for (int step = 0; step < 20 && total() > room * (1 + 1e-6); ++step) {  // by Newton's method
        double slope = 0;
        for (size_t i = 0; i < give.size(); ++i) slope += amounts[i] * factors[i] * give[i];
        const double pressure = (total() - room) / slope;
        for (size_t i = 0; i < give.size(); ++i) factors[i] *= std::exp(-pressure * give[i]);
    }
    const double rest = total() > 0 ? room / total() * (1 - 1e-12) : 0;
    for (double& factor : factors) factor *= rest;
    return factors;
}

void fit_quantity(const Family& family, Quantity quantity) {
    const Figure& all = family.parent.sums[quantity];
    if (!all.known()) return;
    std::array<double, 3> amounts{};
    for (const RankRegion* child : family.children)
        amounts[certainty_of(child->sums[quantity], child->extrapolated)] += child->sums[quantity].value();
    Sums* own = family.parent.own.get();
    const double own_amount = own ? (*own)[quantity].value() : 0;
    const Certainty of_own = own ? certainty_of((*own)[quantity], true) : scaled_up;
    amounts[of_own] += own_amount;

    const double spare = all.value() - std::accumulate(amounts.begin(), amounts.end(), 0.0);
    if (spare < 0) {
        const auto factors = shrinking_factors(amounts, std::max(0.0, all.value()));
        for (RankRegion* child : family.children)
            rescale(child->sums, quantity, factors[certainty_of(child->sums[quantity], child->extrapolated)]);
        if (own) rescale(*own, quantity, factors[of_own]);
    } else if (own_amount > 0) {
        // Estimated children may have been too low, but hardly by more than half.
        const double theirs = of_own == only_estimated ? 0 : std::min(spare, amounts[only_estimated]);
        for (RankRegion* child : family.children) {
            if (theirs > 0 && child->sums[quantity].estimated())
                rescale(child->sums, quantity, 1 + theirs / amounts[only_estimated]);
        }
        const double own_ns = to_double(family.own_ns), unread_ns = Nested{family, quantity}.unread_ns;
        rescale(*own, quantity, 1 + (spare - theirs) / own_amount * own_ns / (own_ns + unread_ns));
    } else if (own && quantity != Quantity::slots) {
        (*own)[quantity] = remainder_of(family, quantity);
    }
}

}  // namespace

bool remainder_is_doubtful(const Family& family) {
    const auto is_firm = [&](Quantity quantity) {
        const Figure rest = remainder_of(family, quantity);
        return !family.parent.sums[quantity].known() || (rest.known() && !rest.estimated());
    };
    return !is_firm(Quantity::cycles) || !is_firm(Quantity::slots);
}

void fit_into_parent(const Family& family, std::span<const Quantity> core_quantities) {
    for (const Quantity quantity : core_quantities) {
        if (!is_share(quantity)) fit_quantity(family, quantity);
    }
}

void keep_within(const Sums& parent, Sums& child, std::span<const Quantity> core_quantities) {
    for (const Quantity quantity : core_quantities) {
        const double room = parent[quantity].value(), amount = child[quantity].value();
        if (!is_topdown(quantity) && parent[quantity].known() && amount > room && room >= 0)
            rescale(child, quantity, room / amount);
    }
}

void take_out_children(const Family& family, std::span<const Quantity> core_quantities) {
    Sums& sums = family.parent.sums;
    const Sums* own = family.parent.own.get();
    for (const Quantity quantity : core_quantities)
        sums[quantity] = own && sums[quantity].known() ? (*own)[quantity] : remainder_of(family, quantity);
    const auto clear = [&](Quantity quantity) {
        if (sums[quantity].known()) sums[quantity] = Figure::real(0).estimated_if(true);
    };
    if (sums[Quantity::unhalted_seconds].value() < 0) clear(Quantity::unhalted_seconds);
    if (sums[Quantity::slots].value() < 0) std::ranges::for_each(topdown_quantities, clear);
}

}  // namespace jobmeter::merge
