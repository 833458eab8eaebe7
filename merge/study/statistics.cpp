#include "merge/study/statistics.hpp"

#include <algorithm>
#include <map>
#include <numbers>

namespace jobmeter::merge::study {
namespace {

constexpr double outside_on_one_side = 0.025;
const Absent not_in_every_run{"a run lacks it", ""}, from_zero{"it starts from zero", ""};

// The chance that |t| is below sqrt(freedom) x tan(angle), which for whole degrees of freedom is a finite series
// (Abramowitz and Stegun, 26.7.3 and 26.7.4).
double chance_within(double angle, size_t freedom) {
    const bool is_odd = freedom % 2;
    const double cosine = std::cos(angle);
    double sum = 0, term = is_odd ? cosine : 1;
    for (size_t power = is_odd; power + 2 <= freedom; power += 2) {
        sum += term;
        term *= cosine * cosine * (power + 1) / (power + 2);
    }
    return is_odd ? (angle + std::sin(angle) * sum) * 2 / std::numbers::pi : std::sin(angle) * sum;
}

double squared(double value) { return value * value; }

// Of a's mean less `weight` times b's.
Figure interval_of_difference(const Sample& a, const Sample& b, double weight) {
    if (!a.deviation().known() || !b.deviation().known()) return {};
    const double of_a = squared(a.deviation().value()) / a.size(),
                 of_b = squared(weight * b.deviation().value()) / b.size();
    const double variance = of_a + of_b;
    if (!(variance > 0 && std::isfinite(variance))) return Figure::real(variance);
    const double freedom = 1 / (squared(of_a / variance) / (a.size() - 1) + squared(of_b / variance) / (b.size() - 1));
    const size_t whole_freedom = std::max<size_t>(static_cast<size_t>(freedom + 1e-9), 1);
    return Figure::real(student_t(outside_on_one_side, whole_freedom) * std::sqrt(variance));
}

double relative_variance(const Sample& sample) {
    return sample.mean().value() > 0 ? squared(sample.deviation().value() / sample.mean().value()) : 0;
}

}  // namespace

double student_t(double chance, size_t freedom) {
    // A study asks for the same few values a million times.
    thread_local std::map<std::pair<double, size_t>, double> found;
    const auto [entry, is_new] = found.try_emplace({chance, freedom});
    if (!is_new) return entry->second;
    double low = 0, high = std::numbers::pi / 2;
    for (int halving = 0; halving < 52; ++halving) {
        const double middle = (low + high) / 2;
        (chance_within(middle, freedom) < 1 - 2 * chance ? low : high) = middle;
    }
    return entry->second = std::sqrt(static_cast<double>(freedom)) * std::tan(high);
}

void Sample::add(Figure figure) {
    ++size_;
    if (!first_.exists()) first_ = figure;
    if (!figure.known()) return;
    // Welford's way, as sums of squares lose the scatter of large counts.
    const double step = figure.value() - mean_;
    mean_ += step / ++known_;
    squares_ += step * (figure.value() - mean_);
    estimated_ |= figure.estimated();
}

Figure Sample::mean() const {
    if (size_ == 1 || !first_.exists()) return first_;
    return known_ < size_ ? Figure::missing(not_in_every_run) : Figure::real(mean_).estimated_if(estimated_);
}

Figure Sample::deviation() const {
    return size_ > 1 && known_ == size_ ? Figure::real(std::sqrt(squares_ / (size_ - 1))) : Figure{};
}

Figure Sample::interval() const {
    if (!deviation().known()) return {};
    return student_t(outside_on_one_side, size_ - 1) / std::sqrt(size_) * deviation();
}

Estimate ratio_of(const Sample& above, const Sample& below) {
    const Figure value = ratio(above.mean(), below.mean(), from_zero);
    if (!value.known() || &above == &below) return {value, {}};
    return {value, ratio(interval_of_difference(above, below, value.value()), below.mean().as_if_exact(), from_zero)};
}

Estimate change_in_percent(const Sample& from, const Sample& to) {
    const Figure difference = to.mean() - from.mean();
    const bool is_none = difference.known() && difference.value() == 0;
    return {is_none ? difference : 100 * ratio(difference, from.mean(), from_zero), 100 * ratio_of(to, from).interval};
}

Estimate change_in_points(const Sample& from, const Sample& to) {
    return {100 * (to.mean() - from.mean()), 100 * interval_of_difference(to, from, 1)};
}

void PooledScatter::add(const Sample& sample) {
    if (!sample.deviation().known()) return;
    squares_ += (sample.size() - 1) * relative_variance(sample);
    freedom_ += sample.size() - 1;
}

// The pool makes a few runs enough, but one disturbed run of a third sample spoils it. So the two samples are also
// tried alone, and each way gets half of the chance. A sample that scatters more than its pool keeps its own scatter.
double PooledScatter::doubt_of_ratio(const Sample& above, const Sample& below, double chance) const {
    const auto doubt_in = [&](const PooledScatter& pool) {
        const auto of_mean = [&](const Sample& sample) {
            return std::max(relative_variance(sample), pool.squares_ / pool.freedom_) / sample.size();
        };
        return student_t(chance / 2, pool.freedom_) * std::sqrt(of_mean(above) + of_mean(below));
    };
    PooledScatter alone;
    alone.add(above);
    alone.add(below);
    return above.mean().value() / below.mean().value() * std::min(doubt_in(*this), doubt_in(alone));
}

}  // namespace jobmeter::merge::study
