// Memory traffic follows cache misses even where it saturates, which no fitted rate does. See docs/method.md.
#include <cmath>

#include "merge/model/split.hpp"

namespace jobmeter::merge {
namespace {

constexpr double error_of_timing = 0.01;  // of a part: the misses and the traffic are not read at one moment
constexpr double notably_wrong = 0.01;    // of the total

}  // namespace

void consult_misses(const Record& record, const Counter& counter, std::span<const double> stays, Division& division) {
    const double total = sum_of(counter.by_misses);
    if (!(total > 0)) return;
    Division other{by_region(record, counter.by_misses), by_region(record, counter.error_by_misses)};
    const size_t regions = other.fractions.size();
    const std::vector<double> seconds = by_region(record, record.split.seconds);
    std::vector<double> refuted(regions);
    // Traffic that is read before the markers reaches the next region only if a sample ends between the two.
    const double offset_s = to_seconds(counter.offset_ns);
    const double late_s = offset_s * std::min(1.0, offset_s * record.split.samples / sum_of(seconds));
    double all_wrong = 0;
    for (size_t region = 0; region < regions; ++region) {
        const double fraction = other.fractions[region] /= total;
        double& error = other.exclusive_errors[region];
        error += std::max(stays[region] * late_s, worst_offset_within(counter, seconds[region])) * counter.peak_per_s;
        error = std::min(1.0, error / total) + error_of_timing * std::min(fraction, 1 - fraction);
        const double difference = std::abs(division.fractions[region] - fraction);
        refuted[region] = difference > error ? difference + error : 0;
        all_wrong += std::max(0.0, difference - error);
    }
    // A fit that is wrong about one region has no say against the misses about another.
    for (size_t region = 0; region < regions && all_wrong > notably_wrong; ++region)
        refuted[region] = std::max(refuted[region], std::abs(division.fractions[region] - other.fractions[region]));
    const auto all_errors = with_nested(record, other.exclusive_errors), all_refuted = with_nested(record, refuted);
    for (size_t region = 0; region < regions; ++region) {
        other.inclusive_errors.push_back(inside_or_outside(all_errors, region));
        double &exclusive = division.exclusive_errors[region], &inclusive = division.inclusive_errors[region];
        exclusive = std::max(exclusive, refuted[region]);
        inclusive = std::max(inclusive, all_refuted[region]);
    }
    if (sum_of(other.exclusive_errors) < sum_of(division.exclusive_errors)) division = std::move(other);
}

}  // namespace jobmeter::merge
