#include "merge/model/split.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace jobmeter::merge {
namespace {

constexpr double shortest_visit_s = 1e-3;  // below it, a region's rate is mostly that of its surroundings
constexpr double least_doubt = 0.015;      // visits at one pace still differ
constexpr double heavy_rate = 0.75;        // of the heaviest kind's rate: where traffic may be saturated
constexpr double per_misfit = 3;
constexpr double notable_time = 0.02;   // of a time
constexpr double coverage = 2;          // an error is this many standard errors
constexpr double instant_s = 1e-9;      // stands in for a visit of no length
constexpr double sums_tolerance = 0.1;  // by which the split's sums may differ from the record's totals

// Without core counters each column is one kind, of which nothing is known. A socket without ranks runs at a rate that
// does not depend on what they do.
record::Kinds kinds_of(const Record& record) {
    if (record.split.kinds) return *record.split.kinds;
    const Split& split = record.split;
    record::Kinds kinds{std::vector<unsigned>(split.seconds.size()), split.seconds, split.own, split.mixed};
    std::iota(kinds.columns.begin(), kinds.columns.end(), 0);
    kinds.doubt = record.members.empty() ? std::vector(split.seconds.size(), 0.0) : split.seconds;
    return kinds;
}

std::vector<double> larger_of(std::vector<double> values, const std::vector<double>& others) {
    std::ranges::transform(values, others, values.begin(), std::ranges::max);
    return values;
}

}  // namespace

std::vector<double> by_region(const Record& record, const std::vector<double>& by_column) {
    std::vector<double> values(record.regions.size());
    for (size_t column = 0; column < by_column.size(); ++column) values[Split::region_of(column)] += by_column[column];
    return values;
}

// Amounts are in seconds at the counter's mean rate.
struct Splitter::Fitted {
    const Counter& counter;
    Rates rates;
    std::vector<double> amounts, by_time_share;  // by region
    double highest_rate;

    double period_s() const { return to_seconds(counter.description.period_ns); }
    double lag_s() const { return period_s() / 2; }  // on average, since the counter last moved
    // A counter that is read before or after the markers gives each stay that much of its neighbour's time.
    double taken_from_neighbours(double stays, double seconds) const {
        return std::max(stays * to_seconds(counter.offset_ns), worst_offset_within(counter, seconds)) * highest_rate;
    }
    // All that a stalled counter missed may have fallen into one part.
    double stalled_within(double seconds) const { return std::min(seconds, to_seconds(counter.gap_ns)); }
};

// A region's own code, or the region with what is nested in it.
struct Splitter::Part {
    double amount, by_time_share, seconds, mixed_seconds, apart_seconds, entries_per_s;
    double standard_error, bias, shift;

    double error(const Fitted& fitted) const {
        // However the fit fares, the time share is right but for the seconds in which the part was mixed with the rest.
        const double lagged = std::max(coverage * fitted.lag_s() * entries_per_s * std::abs(amount - seconds),
                                       fitted.taken_from_neighbours(entries_per_s * seconds, seconds));
        // While others are elsewhere, a few ranks can run at many times the rate that the whole socket ever reached.
        const double at_stake = (mixed_seconds + std::min(apart_seconds, 3 * mixed_seconds)) * fitted.highest_rate;
        const double most = std::abs(amount - by_time_share) + at_stake + lagged;
        return std::hypot(std::min(std::hypot(coverage * standard_error, bias), most), std::min(shift, 2 * at_stake));
    }
};

Splitter::Splitter(const Record& record)
    : record_(record),
      kinds_(kinds_of(record)),
      fit_(kinds_, record.split.samples),
      seconds_(by_region(record, record.split.seconds)),
      left_out_(kinds_by_region(fit_.left_out())) {
    const auto calls = by_region(record, record.split.calls), time = by_region(record, record.split.thread_seconds);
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

std::vector<double> Splitter::kinds_by_region(const std::vector<double>& by_kind) const {
    std::vector<double> values(record_.regions.size());
    for (size_t kind = 0; kind < by_kind.size(); ++kind) values[region_of_kind(kind)] += by_kind[kind];
    return values;
}

void Splitter::measure_mixing() {
    mixed_alone_ = left_out_;
    const std::vector<double> all_left_out = with_nested(record_, left_out_);
    for (size_t region = 0; region < seconds_.size(); ++region) {
        mixed_with_nested_.push_back(inside_or_outside(all_left_out, region));
    }
    for (const Mixing& pair : fit_.pairs()) {
        unsigned one = region_of_kind(pair.first), other = region_of_kind(pair.second);
        if (one == other) continue;
        mixed_alone_[one] += pair.seconds;
        mixed_alone_[other] += pair.seconds;
        while (one != other) {  // up to the region that holds both
            unsigned& later = one > other ? one : other;
            mixed_with_nested_[later] += pair.seconds;
            later = record_.regions[later].parent;
        }
    }
    // Ranks that go from one region to the next together also mix a sample, but are never apart.
    const std::vector<double> apart = by_region(record_, record_.split.apart);
    const auto share_apart = [&](size_t kind) {
        const unsigned region = region_of_kind(kind);
        return apart[region] < mixed_alone_[region] ? apart[region] / mixed_alone_[region] : 1;
    };
    for (const Mixing& pair : fit_.pairs()) {
        apart_.push_back(pair.seconds * std::min(share_apart(pair.first), share_apart(pair.second)));
        apart_across_.push_back(region_of_kind(pair.first) == region_of_kind(pair.second) ? 0 : apart_.back());
    }
}

std::vector<double> Splitter::errors_of(const Deviations& deviations, bool inclusive) const {
    const size_t draws = deviations.draws;
    std::vector<double> rows(seconds_.size() * draws), errors(seconds_.size());
    const auto add_row = [&](size_t region, const double* row, double weight) {
        for (size_t i = 0; i < draws; ++i) rows[region * draws + i] += weight * row[i];
    };
    for (size_t kind = 0; kind < kinds_.seconds.size(); ++kind)
        add_row(region_of_kind(kind), &deviations.rows[kind * draws], kinds_.seconds[kind]);
    for (size_t region = errors.size(); region-- > 0;) {
        const double* row = &rows[region * draws];
        errors[region] = std::sqrt(std::inner_product(row, row + draws, row, 0.0));
        if (inclusive && region > 0) add_row(record_.regions[region].parent, row, 1);
    }
    return errors;
}

// On the mean rank. Shorter ones than can be resolved count as fewer.
double Splitter::stays_in(size_t region) const {
    return seconds_[region] / std::max(visit_seconds_[region], shortest_visit_s);
}

// No standard error shows this: the counter lags behind a visit, or the visit is too short to have a rate of its own.
double Splitter::bias_of_short_visits(const Fitted& fitted, size_t region) const {
    const double seconds = seconds_[region], visit = visit_seconds_[region], lag_s = fitted.lag_s();
    const double lagged = lag_s / std::max(visit, lag_s + instant_s) * std::abs(fitted.amounts[region] - seconds);
    const double between_regions = record_.split.seconds[Split::between_column];
    const double unresolved = region == 0 ? between_regions / coverage : (visit < shortest_visit_s ? seconds : 0);
    // A counter that lags is read after the markers, so the two never add up.
    const double offset = fitted.taken_from_neighbours(stays_in(region), seconds);
    return std::hypot(std::max(coverage * lagged, offset), coverage * unresolved);
}

// Saturated traffic does not fall when ranks leave the heaviest kinds, so those that stay run faster.
void Splitter::allow_for_saturation(const Fitted& fitted, double misfit, Excess& excess) const {
    const std::vector<double>& rates = fitted.rates.rates;
    const double notable_s = notable_time * sum_of(seconds_);
    double top = 0;
    for (size_t kind = 0; kind < rates.size(); ++kind) {
        if (kinds_.seconds[kind] > notable_s) top = std::max(top, std::min(rates[kind], fitted.highest_rate));
    }
    std::vector<double> beside_heavy(rates.size());
    std::vector<bool> has_rival(rates.size());
    for (size_t index = 0; index < apart_.size(); ++index) {
        auto [light, other, seconds] = fit_.pairs()[index];
        if (rates[light] > rates[other]) std::swap(light, other);
        if (rates[other] < heavy_rate * top) continue;
        beside_heavy[light] += apart_across_[index];
        if (rates[light] >= heavy_rate * top && apart_across_[index] > notable_time * kinds_.seconds[other])
            has_rival[light] = has_rival[other] = true;
    }
    std::vector<bool> is_tied(rates.size());
    for (const record::Likeness& pair : kinds_.alike) is_tied[pair.first] = is_tied[pair.second] = true;
    const double mixed = sum_of(beside_heavy);
    if (!(mixed > 0)) return;

    // The fit credits what it can explain of that to all their partners, so it is at most the lowest rate among those.
    const double least_beside = std::min(notable_time * mixed, std::ranges::max(beside_heavy));
    double lowest = top;
    for (size_t kind = 0; kind < rates.size(); ++kind) {
        if (beside_heavy[kind] >= least_beside) lowest = std::min(lowest, rates[kind]);
    }
    // What it cannot explain may all lie in the mixed samples, and is only a part of the excess.
    const double unexplained = per_misfit * misfit * std::sqrt(sum_of(seconds_) / mixed);
    for (size_t kind = 0; kind < rates.size(); ++kind) {
        if (rates[kind] < heavy_rate * top) continue;
        excess.together[kind] = std::min(rates[kind], is_tied[kind] ? std::hypot(lowest, unexplained) : lowest);
        // Two kinds that each reach the peak may get any part of it when they meet, unless they are the same work.
        const double own = has_rival[kind] ? rates[kind] : std::min(rates[kind], unexplained);
        if (!is_tied[kind]) excess.of_each[kind] = std::max(excess.of_each[kind], own);
    }
}

// No standard error shows this.
Excess Splitter::hidden_excess(const Fitted& fitted) const {
    // What the samples scatter by, beyond the steps of the counter itself, is something that the fit does not know.
    const double steps = fitted.period_s() * record_.split.samples / sum_of(seconds_), scatter = fitted.rates.scatter;
    const double misfit = std::sqrt(std::max(0.0, scatter * scatter - steps * steps / 3));
    const size_t kinds = kinds_.seconds.size();
    Excess excess{std::vector<double>(kinds), std::vector<double>(kinds)};
    std::vector<double> beside_others(kinds);
    for (size_t index = 0; index < apart_.size(); ++index) {
        const Mixing& pair = fit_.pairs()[index];
        for (const unsigned kind : {pair.first, pair.second}) beside_others[kind] += apart_across_[index];
    }
    const double long_beside = notable_time / 2 * sum_of(seconds_);
    for (size_t kind = 0; kind < kinds; ++kind) {
        if (kinds_.seconds[kind] <= 0) continue;
        // Unmarked time that no probe reached shares its kind with the idle start-up, and may be the heaviest work.
        const bool hides_work = record_.split.kinds && region_of_kind(kind) == 0 && beside_others[kind] > long_beside;
        const double rate = fitted.rates.rates[kind];
        // The fitted rate is a mean, which already holds the excess for the time that the kind ran beside others.
        const double least = least_doubt * std::max(0.0, 1 - beside_others[kind] / kinds_.seconds[kind]);
        const double doubt = std::clamp(kinds_.doubt[kind] / kinds_.seconds[kind], least, 1.0);
        // The less is known of a kind, the less a low mean says about its visits.
        const double unknown = doubt * std::lerp(rate, std::max(rate, hides_work ? fitted.highest_rate : 1), doubt);
        excess.of_each[kind] = std::hypot(unknown, misfit * std::min(rate, 1.0));
    }
    if (record::is_countable(fitted.counter.description.unit) && !record_.members.empty())
        allow_for_saturation(fitted, misfit, excess);
    return excess;
}

void Splitter::judge(const Fitted& fitted, Division& division) const {
    const size_t regions = seconds_.size();
    std::vector<double> bias(regions), least_error(regions), systematic(regions);
    for (size_t region = 0; region < regions; ++region) {
        if (seconds_[region] <= 0) continue;
        bias[region] = bias_of_short_visits(fitted, region);
        // The fit knows nothing of the pairs that it left out.
        least_error[region] = left_out_[region] * std::max(fitted.amounts[region] / seconds_[region], 1.0);
        systematic[region] = std::max(bias[region], least_error[region]);
    }

    const auto alone = errors_of(fitted.rates.noise, false), together = errors_of(fitted.rates.noise, true);
    // The mixing within a region can cancel that across regions by chance, so it may only add to an error.
    const Excess excess = hidden_excess(fitted);
    const Deviations shifts = fit_.shifts(fitted.rates.rates, excess, apart_);
    const Deviations across = apart_across_ == apart_ ? shifts : fit_.shifts(fitted.rates.rates, excess, apart_across_);
    const auto shift_alone = larger_of(errors_of(shifts, false), errors_of(across, false));
    const auto shift_together = larger_of(errors_of(shifts, true), errors_of(across, true));
    const auto all_amounts = with_nested(record_, fitted.amounts), all_seconds = with_nested(record_, seconds_);
    const auto apart = by_region(record_, record_.split.apart), all_apart = with_nested(record_, apart);
    const auto all_by_time = with_nested(record_, fitted.by_time_share), all_bias = with_nested(record_, systematic);
    for (size_t region = 0; region < regions; ++region) {
        const Part own{.amount = fitted.amounts[region],
                       .by_time_share = fitted.by_time_share[region],
                       .seconds = seconds_[region],
                       .mixed_seconds = mixed_alone_[region],
                       .apart_seconds = apart[region],
                       .entries_per_s = 1 / std::max(visit_seconds_[region], instant_s),
                       .standard_error = alone[region],
                       .bias = bias[region],
                       .shift = shift_alone[region]};
        const Part whole{.amount = all_amounts[region],
                         .by_time_share = all_by_time[region],
                         .seconds = all_seconds[region],
                         .mixed_seconds = mixed_with_nested_[region],
                         .apart_seconds = all_apart[region],
                         .entries_per_s = entries_per_s_[region],
                         .standard_error = together[region],
                         .bias = inside_or_outside(all_bias, region),
                         .shift = shift_together[region]};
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
    Division division{by_region(record_, counted > 0 ? counter.shares : record_.split.seconds),
                      std::vector(regions, 1.0), std::vector(regions, 1.0)};
    if (counted <= 0 && time <= 0) division.fractions[0] = 1;

    const auto agrees = [](double a, double b) { return std::abs(a - b) <= sums_tolerance * b; };
    const bool sums_cover_the_run =
        agrees(time, to_seconds(record_.time_ns)) && agrees(counted, to_double(counter.count));
    if (counted > 0 && time > 0 && regions > 1) {
        const double mean_rate = counted / time;
        std::vector<double> shares = record_.split.kinds ? counter.kind_shares : counter.shares;
        for (double& share : shares) share /= mean_rate;
        if (auto rates = fit_.solve(shares, counter.squares / mean_rate / mean_rate)) {
            std::vector<double> amounts = kinds_.seconds;
            for (size_t kind = 0; kind < amounts.size(); ++kind) amounts[kind] *= rates->rates[kind];
            const double to_total = time / sum_of(amounts);
            for (double& amount : amounts) amount *= to_total;
            const Fitted fitted{counter, std::move(*rates), kinds_by_region(amounts), kinds_by_region(shares),
                                std::max(counter.peak_per_s / mean_rate, 1.0)};
            if (agrees(sum_of(fitted.amounts), time)) {  // false for NaN
                division.fractions = fitted.amounts;
                if (sums_cover_the_run) judge(fitted, division);
            }
        }
    }
    if (regions == 1) division.exclusive_errors[0] = 0;
    const double total = sum_of(division.fractions);
    for (double& fraction : division.fractions) fraction /= total;
    if (sums_cover_the_run && counter.gap_ns == 0) {
        std::vector<double> stays(regions);
        for (size_t region = 0; region < regions; ++region) stays[region] = stays_in(region);
        consult_misses(record_, counter, stays, division);
    }
    return division;
}

}  // namespace jobmeter::merge
