#include "agent/sampling/split_sums.hpp"

#include <algorithm>
#include <tuple>

namespace jobmeter {

void SplitSums::add(std::span<Part> parts, std::span<const double> steps) {
    double length = 0;
    for (const Part& part : parts) length += part.seconds;
    if (length <= 0) return;
    ++samples_;
    squares_.resize(steps.size());
    for (size_t counter = 0; counter < steps.size(); ++counter) {
        squares_[counter] += steps[counter] * steps[counter] / length;
    }
    for (const Part& part : parts) {
        if (part.column >= columns_.size()) columns_.resize(part.column + 1);
        Column& column = columns_[part.column];
        const double share = part.seconds / length;
        column.seconds += part.seconds;
        column.own += share * part.seconds;
        column.apart += part.apart;
        column.shares.resize(steps.size());
        for (size_t counter = 0; counter < steps.size(); ++counter) column.shares[counter] += share * steps[counter];
    }

    const size_t mixing = std::min(parts.size(), max_mixed_columns);
    std::partial_sort(parts.begin(), parts.begin() + mixing, parts.end(),
                      [](const Part& a, const Part& b) { return a.seconds > b.seconds; });
    for (size_t shorter = 1; shorter < mixing && parts[shorter].seconds > 0; ++shorter) {
        for (size_t longer = 0; longer < shorter; ++longer) {
            const auto [low, high] = std::minmax(parts[longer].column, parts[shorter].column);
            mix(low, high, parts[longer].seconds * parts[shorter].seconds / length);
        }
    }
}

void SplitSums::mix(size_t low, size_t high, double seconds) {
    const bool has_room = pair_count_ < max_pairs;
    double* sum = nullptr;
    if (high < dense_columns) {
        if (dense_.size() < high * (high + 1) / 2) dense_.resize(high * (high + 1) / 2);
        sum = &dense_[high * (high - 1) / 2 + low];
    } else {
        const std::uint64_t key = std::uint64_t{low} << 32 | high;
        const auto entry = has_room ? sparse_.try_emplace(key).first : sparse_.find(key);
        if (entry == sparse_.end()) return;
        sum = &entry->second;
    }
    if (*sum == 0 && !has_room) return;
    pair_count_ += *sum == 0;
    *sum += seconds;
}

std::vector<SplitSums::Pair> SplitSums::pairs() const {
    std::vector<Pair> pairs;
    pairs.reserve(pair_count_);
    for (size_t high = 1, at = 0; at < dense_.size(); ++high) {
        for (size_t low = 0; low < high; ++low, ++at) {
            if (dense_[at] > 0) pairs.push_back({low, high, dense_[at]});
        }
    }
    for (const auto& [key, mixed] : sparse_) pairs.push_back({key >> 32, key & 0xffffffff, mixed});
    std::sort(pairs.begin(), pairs.end(),
              [](const Pair& a, const Pair& b) { return std::tie(a.first, a.second) < std::tie(b.first, b.second); });
    return pairs;
}

}  // namespace jobmeter
