#include "merge/model/split.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace jobmeter::merge {
namespace {

constexpr double shortest_visit_s = 1e-3;  // below it, a region's rate is mostly that of its surroundings
constexpr double saturation_error = 0.4;   // of the time apart, so that a quarter of the time makes 10%

double sum_of(const std::vector<double>& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

// The total is exact, so a part is off by no more than all the rest is.
double inside_or_outside(const std::vector<double>& with_nested, size_t region) {
    return std::max(0.0, std::min(with_nested[region], with_nested[0] - with_nested[region]));
}

}  // namespace

// Amounts are in seconds at the counter's mean rate.
struct Splitter::Fitted {
    const record::Description& counter;
    Rates rates;
    std::vector<double> amounts, by_time_share;  // by region
    double highest_rate, gap_seconds;
};

Splitter::Splitter(const Record& record)
    : record_(record),
      fit_(record.split),
      seconds_(by_region(record.split.seconds)),
      left_out_(by_region(fit_.left_out())),
      apart_(by_region(record.split.apart)) {
    const std::vector<double> calls = by_region(record.split.calls), time = by_region(record.split.thread_seconds);
    const std::vector<double> whole_time = with_nested(record, time);
    std::vector<double> stays = calls;  // each nested call interrupts one
    for (size_t region = 1; region < calls.size(); ++region) stays[record.regions[region].parent] += calls[region];
    for (size_t region = 0; region < calls.size(); ++region) {
        const bool visited = region > 0 && stays[region] > 0;
        visit_seconds_.push_back(visited ? time[region] / stays[region] : std::numeric_limits<double>::infinity());
        entries_per_s_.push_back(whole_time[region] > 0 ? calls[region] / whole_time[region] : 0);
    }
    measure_mixing();
}

std::vector<double> Splitter::by_region(const std::vector<double>& by_column) const {
    std::vector<double> values(record_.regions.size());
    for (size_t column = 0; column < by_column.size(); ++column) values[Split::region_of(column)] += by_column[column];
    return values;
}

void Splitter::measure_mixing() {
    mixed_alone_ = left_out_;
    const std::vector<double> all_left_out = with_nested(record_, left_out_);
    for (size_t region = 0; region < seconds_.size(); ++region) {
        mixed_with_nested_.push_back(inside_or_outside(all_left_out, region));
    }
    for (const Mixing& pair : fit_.pairs()) {
        unsigned one = Split::region_of(pair.first), other = Split::region_of(pair.second);
        if (one == other) continue;
        mixed_alone_[one] += pair.seconds;
        mixed_alone_[other] += pair.seconds;
        while (one != other) {  // up to the region that holds both
            unsigned& later = one > other ? one : other;
            mixed_with_nested_[later] += pair.seconds;
            later = record_.regions[later].parent;
        }
    }
}

std::vector<double> Splitter::standard_errors(const Rates& rates, bool inclusive) const {
    const size_t draws = rates.draws;
    std::vector<double> rows(seconds_.size() * draws), errors(seconds_.size());
    const auto add_row = [&](size_t region, const double* row, double weight) {
        for (size_t i = 0; i < draws; ++i) rows[region * draws + i] += weight * row[i];
    };
    for (size_t column = 0; column < rates.rates.size(); ++column) {
        add_row(Split::region_of(column), &rates.deviations[column * draws], record_.split.seconds[column]);
    }
    for (size_t region = errors.size(); region-- > 0;) {
        const double* row = &rows[region * draws];
        errors[region] = std::sqrt(std::inner_product(row, row + draws, row, 0.0));
        if (inclusive && region > 0) add_row(record_.regions[region].parent, row, 1);
    }
    return errors;
}

void Splitter::judge(const Fitted& fitted, Division& division) const {
    const size_t regions = seconds_.size();
    const double lag_s = to_seconds(fitted.counter.period_ns) / 2;  // on average, since it last moved

    // What no standard error shows: `bias` from visits too short to resolve, and `least` where the model itself fails.
    std::vector<double> bias(regions), least(regions), both(regions);
    for (size_t region = 0; region < regions; ++region) {
        const double seconds = seconds_[region], amount = fitted.amounts[region];
        if (seconds <= 0) continue;
        const double visit = visit_seconds_[region];
        const double lagged = lag_s / std::max(visit, lag_s + 1e-9) * std::abs(amount - seconds);
        const double short_seconds =
            region == 0 ? record_.split.seconds[Split::gaps_column] / 2 : (visit < shortest_visit_s ? seconds : 0);
        bias[region] = 2 * std::hypot(lagged, short_seconds);
        const double saturated = record::is_countable(fitted.counter.unit) ? saturation_error * apart_[region] : 0;
        least[region] = std::max(saturated, left_out_[region]) * std::max(amount / seconds, 1.0);
        both[region] = std::max(bias[region], least[region]);
    }

    // However the fit fares, the time share is right but for the seconds in which the part was mixed with the rest.
    const auto bound = [&](double amount, double by_time_share, double mixed, double seconds, double entries_per_s) {
        const double lagged = 2 * lag_s * entries_per_s * std::abs(amount - seconds);
        return std::abs(amount - by_time_share) + mixed * fitted.highest_rate + lagged;
    };
    const auto in_gaps = [&](double seconds) { return std::min(seconds, fitted.gap_seconds); };

    const auto alone = standard_errors(fitted.rates, false), together = standard_errors(fitted.rates, true);
    const auto all_amounts = with_nested(record_, fitted.amounts), all_seconds = with_nested(record_, seconds_);
    const auto all_by_time = with_nested(record_, fitted.by_time_share), all_bias = with_nested(record_, both);
    for (size_t region = 0; region < regions; ++region) {
        const double stays_per_s = 1 / std::max(visit_seconds_[region], 1e-9);
        const double own = std::min(std::hypot(2 * alone[region], bias[region]),
                                    bound(fitted.amounts[region], fitted.by_time_share[region], mixed_alone_[region],
                                          seconds_[region], stays_per_s));
        const double all = std::min(std::hypot(2 * together[region], inside_or_outside(all_bias, region)),
                                    bound(all_amounts[region], all_by_time[region], mixed_with_nested_[region],
                                          all_seconds[region], entries_per_s_[region]));
        const double exclusive = std::max(own, least[region]) + in_gaps(seconds_[region]);
        const bool leaf = all_seconds[region] == seconds_[region];
        division.exclusive_errors[region] = exclusive / all_seconds[0];
        division.inclusive_errors[region] = (leaf ? exclusive : all + in_gaps(all_seconds[region])) / all_seconds[0];
    }
}

Division Splitter::divide(const Counter& counter) {
    const size_t regions = seconds_.size();
    const double time = sum_of(seconds_), counted = sum_of(counter.shares);
    // Until a fit succeeds: the plain time share, with no claim to be right.
    Division division{by_region(counted > 0 ? counter.shares : record_.split.seconds), std::vector(regions, 1.0),
                      std::vector(regions, 1.0)};
    if (counted <= 0 && time <= 0) division.fractions[0] = 1;

    const auto agrees = [](double a, double b) { return std::abs(a - b) <= 0.1 * b; };
    const bool sums_cover_the_run =
        agrees(time, to_seconds(record_.time_ns)) && agrees(counted, to_double(counter.count));
    if (counted > 0 && time > 0 && regions > 1) {
        const double mean_rate = counted / time;
        std::vector<double> shares = counter.shares;
        for (double& share : shares) share /= mean_rate;
        if (auto rates = fit_.solve(shares, counter.squares / mean_rate / mean_rate)) {
            std::vector<double> amounts = record_.split.seconds;
            for (size_t column = 0; column < amounts.size(); ++column) amounts[column] *= rates->rates[column];
            const double to_total = time / sum_of(amounts);
            for (double& amount : amounts) amount *= to_total;
            const Fitted fitted{counter.description,
                                std::move(*rates),
                                by_region(amounts),
                                by_region(shares),
                                std::max(counter.peak_per_s / mean_rate, 1.0),
                                to_seconds(counter.gap_ns)};
            if (agrees(sum_of(fitted.amounts), time)) {  // false for NaN
                division.fractions = fitted.amounts;
                if (sums_cover_the_run) judge(fitted, division);
            }
        }
    }
    if (regions == 1) division.exclusive_errors[0] = 0;
    const double total = sum_of(division.fractions);
    for (double& fraction : division.fractions) fraction /= total;
    return division;
}

}  // namespace jobmeter::merge
