#include "agent/sampling/miss_shares.hpp"

#include <algorithm>
#include <cmath>

namespace jobmeter {
namespace {

constexpr double widest_factor = 6;  // a miss moves from the usual bytes divided by this, to as many times them
// Of a factor's logarithm, before and after any number of samples.
constexpr double unfitted_spread = 0.8, fitted_spread = 0.12, spread_per_doubt = 3;
constexpr double weight_of_the_usual = 0.05;  // in samples
constexpr double dominant = 0.7;              // of a sample's traffic
constexpr double below_saturation = 0.7;      // of the highest rate
constexpr double shortest_steady_s = 4e-3;

bool has_unseen_work(std::span<const MissShares::Part> parts, double length) {
    double unseen = 0;
    for (const MissShares::Part& part : parts) unseen += part.is_unseen ? part.seconds : 0;
    return unseen > 0.01 * length;
}

}  // namespace

void MissShares::set_usual(std::span<const double> counts_per_miss) {
    counters_.resize(counts_per_miss.size());
    for (size_t index = 0; index < counters_.size(); ++index) counters_[index].usual = counts_per_miss[index];
}

void MissShares::look_at(double length, std::span<const double> steps) {
    for (size_t index = 0; index < counters_.size() && length >= shortest_steady_s; ++index) {
        counters_[index].lowest_per_s = std::min(counters_[index].lowest_per_s, steps[index] / length);
        counters_[index].highest_per_s = std::max(counters_[index].highest_per_s, steps[index] / length);
    }
}

double MissShares::Counter::above_rest(double step, double length) const {
    return std::max(0.0, step - lowest_per_s * length);
}

MissShares::Factor::Factor() { update(); }

void MissShares::Factor::update() {
    const double all_weight = weight + weight_of_the_usual, mean = sum / all_weight;
    const double scatter = std::max(0.0, squares / all_weight - mean * mean);
    value = std::exp(mean);
    variance = unfitted_spread * unfitted_spread / (1 + 2 * weight) + scatter + fitted_spread * fitted_spread;
}

MissShares::Factor& MissShares::Counter::factor_of(size_t kind) {
    if (kind >= factors.size()) factors.resize(kind + 1);
    return factors[kind];
}

void MissShares::Counter::learn(const Sample& sample, double step) {
    double all = 0, most = 0;
    size_t kind = 0;
    for (const Part& part : sample.parts) {
        const double expected = part.misses * usual * factor_of(part.kind).value;
        all += expected;
        if (expected > most) std::tie(most, kind) = std::pair{expected, part.kind};
    }
    if (!(most > dominant * all)) return;
    Factor& factor = factor_of(kind);
    const double fitting = factor.value * above_rest(step, sample.length) / all;
    const double seen = std::log(std::clamp(fitting, 1 / widest_factor, widest_factor));
    const double weight = std::pow(most / all, 4);
    factor.weight += weight;
    factor.sum += weight * seen;
    factor.squares += weight * seen * seen;
    factor.update();
}

void MissShares::Counter::share(const Sample& sample, double step) {
    // What the misses lead one to expect, and the least and the most that they allow.
    struct Expected {
        double seconds = 0, amount = 0, least = 0, most = 0;
    } all;
    std::vector<std::pair<size_t, Expected>> by_column;
    by_column.reserve(sample.parts.size());
    double misses = 0;
    for (const Part& part : sample.parts) {
        if (!(part.misses > 0)) continue;
        const Factor& factor = factor_of(part.kind);
        const double amount = part.misses * usual * factor.value;
        const double range = std::exp(std::sqrt(factor.variance + std::pow(spread_per_doubt * part.doubt, 2)));
        misses += part.misses;
        if (by_column.empty() || by_column.back().first != part.column) by_column.emplace_back(part.column, Expected{});
        for (Expected* sum : {&all, &by_column.back().second})
            *sum = {sum->seconds + part.seconds, sum->amount + amount, sum->least + amount / range,
                    sum->most + amount * range};
    }
    const double moved = above_rest(step, sample.length), resting = step - moved;
    // The kernel, a device or another job moves bytes without a counted miss, and for any of the regions.
    const bool has_strangers = has_unseen_work(sample.parts, sample.length) || moved > widest_factor * usual * misses;
    const double unexplained = has_strangers && by_column.size() > 1 ? std::max(0.0, moved - all.amount) : 0;
    for (const auto& [column, own] : by_column) {
        const double part = own.amount / all.amount;
        const double most = own.most / (own.most + all.least - own.least);
        const double least = own.least / (own.least + all.most - own.most);
        shares.resize(std::max(shares.size(), column + 1));
        shares[column].amount += part * moved + own.seconds / all.seconds * resting;
        shares[column].error += std::max({most - part, part - least, 0.0}) * moved + unexplained;
    }
}

void MissShares::add(std::vector<Part> parts, double length, std::vector<double> steps) {
    if (!(length > 0)) return;
    std::ranges::sort(parts, {}, &Part::column);
    waiting_parts_ += parts.size();
    const Sample& latest = waiting_.emplace_back(Sample{std::move(parts), length, std::move(steps)});
    double traffic = 0, highest = 0;
    for (size_t index = 0; index < counters_.size(); ++index) {
        if (counters_[index].usual == 0) continue;
        traffic += latest.steps[index];
        highest += counters_[index].highest_per_s * length;
    }
    // Near saturation, ranks get less than their misses ask for. A sample beside such a one may be partly like it.
    unsaturated_in_a_row_ = traffic < below_saturation * highest ? unsaturated_in_a_row_ + 1 : 0;
    if (unsaturated_in_a_row_ >= 3) {
        const Sample& sample = waiting_[waiting_.size() - 2];
        const bool can_teach = sample.length >= shortest_steady_s && !has_unseen_work(sample.parts, sample.length);
        for (size_t index = 0; index < counters_.size() && can_teach; ++index) {
            if (counters_[index].usual > 0) counters_[index].learn(sample, sample.steps[index]);
        }
    }
    while (waiting_.size() > most_waiting || (waiting_parts_ > most_waiting_parts && waiting_.size() > 1))
        share_oldest();
}

void MissShares::share_oldest() {
    for (size_t index = 0; index < counters_.size(); ++index) {
        if (counters_[index].usual > 0) counters_[index].share(waiting_.front(), waiting_.front().steps[index]);
    }
    waiting_parts_ -= waiting_.front().parts.size();
    waiting_.pop_front();
}

void MissShares::share_all() {
    while (!waiting_.empty()) share_oldest();
    unsaturated_in_a_row_ = 0;
}

}  // namespace jobmeter
