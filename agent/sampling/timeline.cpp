#include "agent/sampling/timeline.hpp"

#include <algorithm>

namespace jobmeter {
namespace {

constexpr size_t columns_kept = 16;

bool is_shorter(const std::pair<const size_t, double>& a, const std::pair<const size_t, double>& b) {
    return a.second < b.second;
}

// When full, a new column takes over the shortest one's entry and time. So one that leads cannot be lost.
void add_seconds(Timeline::Step& step, size_t column, double seconds) {
    if (step.seconds.size() == columns_kept && !step.seconds.contains(column)) {
        const auto shortest = std::min_element(step.seconds.begin(), step.seconds.end(), is_shorter);
        seconds += shortest->second;
        step.seconds.erase(shortest);
    }
    step.seconds[column] += seconds;
}

}  // namespace

size_t Timeline::Step::longest_column() const {
    return seconds.empty() ? outside_column : std::max_element(seconds.begin(), seconds.end(), is_shorter)->first;
}

void Timeline::halve() {
    std::vector<Step> joined((steps_.size() + 1) / 2);
    for (size_t index = 0; index < steps_.size(); ++index) {
        const Step& step = steps_[index];
        Step& into = joined[index / 2];
        into.counts.resize(step.counts.size());
        for (size_t counter = 0; counter < step.counts.size(); ++counter) into.counts[counter] += step.counts[counter];
        for (const auto& [column, seconds] : step.seconds) add_seconds(into, column, seconds);
    }
    steps_ = std::move(joined);
    step_length_ *= 2;
}

void Timeline::add(Nanoseconds end, std::span<const SplitSums::Part> parts, std::span<const double> counts) {
    if (end <= end_) return;
    while (end > step_length_ * static_cast<Nanoseconds>(max_steps)) halve();
    steps_.resize((end + step_length_ - 1) / step_length_);
    const auto length = static_cast<double>(end - end_);
    while (end_ < end) {
        const Nanoseconds index = end_ / step_length_, until = std::min(end, (index + 1) * step_length_);
        const double share = static_cast<double>(until - end_) / length;
        Step& step = steps_[index];
        step.counts.resize(counts.size());
        for (size_t counter = 0; counter < counts.size(); ++counter) step.counts[counter] += share * counts[counter];
        for (const SplitSums::Part& part : parts.first(std::min(parts.size(), columns_kept))) {
            add_seconds(step, part.column, share * part.seconds);
        }
        end_ = until;
    }
}

}  // namespace jobmeter
