#include "merge/model/split.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace jobmeter::merge {
namespace {

constexpr double shortest_visit_s = 1e-3;  // below it, a region's rate is mostly that of its surroundings
constexpr double saturation_error = 0.4;   // of the time apart, so that a quarter of the time makes 10%
constexpr double coverage = 2;             // an error is this many standard errors
constexpr double instant_s = 1e-9;         // stands in for a visit of no length
constexpr double sums_tolerance = 0.1;     // by which the split's sums may differ from the record's totals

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
    double highest_rate, stalled_seconds;

    double lag_s() const { return to_seconds(counter.period_ns) / 2; }  // on average, since the counter last moved
    // All that a stalled counter missed may have fallen into one part.
    double stalled_within(double seconds) const { return std::min(seconds, stalled_seconds); }
};

// A region's own code, or the region with what is nested in it.
struct Splitter::Part {
    double amount, by_time_share, seconds, mixed_seconds, entries_per_s;
    double standard_error, bias;

    double error(const Fitted& fitted) const {
        // However the fit fares, the time share is right but for the seconds in which the part was mixed with the rest.
        const double lagged = coverage * fitted.lag_s() * entries_per_s * std::abs(amount - seconds);
        const double most = std::abs(amount - by_time_share) + mixed_seconds * fitted.highest_rate + lagged;
        return std::min(std::hypot(coverage * standard_error, bias), most);
    }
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

// No standard error shows this: the counter lags behind a visit, or the visit is too short to have a rate of its own.
double Splitter::bias_of_short_visits(const Fitted& fitted, size_t region) const {
    const double seconds = seconds_[region], visit = visit_seconds_[region], lag_s = fitted.lag_s();
    const double lagged = lag_s / std::max(visit, lag_s + instant_s) * std::abs(fitted.amounts[region] - seconds);
    const double between_regions = record_.split.seconds[Split::between_column];
    const double unresolved = region == 0 ? between_regions / coverage : (visit < shortest_visit_s ? seconds : 0);
    return coverage * std::hypot(lagged, unresolved);
}

// One rate for a region is wrong where bandwidth saturates, and the fit knows nothing of the pairs that it left out.
double Splitter::error_where_the_model_fails(const Fitted& fitted, size_t region) const {
    const bool can_saturate = record::is_countable(fitted.counter.unit);
    const double saturated = can_saturate ? saturation_error * apart_[region] : 0;
    return std::max(saturated, left_out_[region]) * std::max(fitted.amounts[region] / seconds_[region], 1.0);
}

void Splitter::judge(const Fitted& fitted, Division& division) const {
    const size_t regions = seconds_.size();
    std::vector<double> bias(regions), least_error(regions), systematic(regions);
    for (size_t region = 0; region < regions; ++region) {
        if (seconds_[region] <= 0) continue;
        bias[region] = bias_of_short_visits(fitted, region);
        least_error[region] = error_where_the_model_fails(fitted, region);
        systematic[region] = std::max(bias[region], least_error[region]);
    }

    const auto alone = standard_errors(fitted.rates, false), together = standard_errors(fitted.rates, true);
    const auto all_amounts = with_nested(record_, fitted.amounts), all_seconds = with_nested(record_, seconds_);
    const auto all_by_time = with_nested(record_, fitted.by_time_share), all_bias = with_nested(record_, systematic);
    for (size_t region = 0; region < regions; ++region) {
        const Part own{.amount = fitted.amounts[region],
                       .by_time_share = fitted.by_time_share[region],
                       .seconds = seconds_[region],
                       .mixed_seconds = mixed_alone_[region],
                       .entries_per_s = 1 / std::max(visit_seconds_[region], instant_s),
                       .standard_error = alone[region],
                       .bias = bias[region]};
        const Part whole{.amount = all_amounts[region],
                         .by_time_share = all_by_time[region],
                         .seconds = all_seconds[region],
                         .mixed_seconds = mixed_with_nested_[region],
                         .entries_per_s = entries_per_s_[region],
                         .standard_error = together[region],
                         .bias = inside_or_outside(all_bias, region)};
        const double exclusive = std::max(own.error(fitted), least_error[region]) + fitted.stalled_within(own.seconds);
        const bool is_leaf = whole.seconds == own.seconds;
        const double inclusive = is_leaf ? exclusive : whole.error(fitted) + fitted.stalled_within(whole.seconds);
        division.exclusive_errors[region] = exclusive / all_seconds[0];
        division.inclusive_errors[region] = inclusive / all_seconds[0];
    }
}

Division Splitter::divide(const Counter& counter) {
    const size_t regions = seconds_.size();
    const double time = sum_of(seconds_), counted = sum_of(counter.shares);
    // Until a fit succeeds: the plain time share, with no claim to be right.
    Division division{by_region(counted > 0 ? counter.shares : record_.split.seconds), std::vector(regions, 1.0),
                      std::vector(regions, 1.0)};
    if (counted <= 0 && time <= 0) division.fractions[0] = 1;

    const auto agrees = [](double a, double b) { return std::abs(a - b) <= sums_tolerance * b; };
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
