// The sums from which the merge splits a socket's counters among regions: see docs/method.md. Their size does not
// grow with the length of the job.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

namespace jobmeter {

constexpr size_t outside_column = 0, between_column = 1, first_region_column = 2;

class SplitSums {
public:
    static constexpr size_t max_mixed_columns = 48, max_pairs = 20000;

    // What the socket's ranks did in one sample. The parts' seconds add up to its length.
    struct Part {
        size_t column;
        double seconds;
        double apart = 0;  // of those seconds: while some rank was elsewhere
    };

    struct Column {
        double seconds = 0, own = 0, apart = 0;
        std::vector<double> shares;  // for each counter
    };

    struct Pair {
        size_t first, second;
        double mixed;
    };

    // Each column at most once in `parts`, which it reorders. `steps` has one entry for each counter.
    void add(std::span<Part> parts, std::span<const double> steps);

    std::uint64_t samples() const { return samples_; }
    // A column that no sample has touched may be missing at the end, or have no shares.
    const std::vector<Column>& columns() const { return columns_; }
    const std::vector<double>& squares() const { return squares_; }
    // Sorted, with first < second.
    std::vector<Pair> pairs() const;

private:
    // Pairs of the first columns lie side by side, since a sample touches many and the caches are cold.
    static constexpr size_t dense_columns = 128;

    void mix(size_t low, size_t high, double seconds);

    std::uint64_t samples_ = 0;
    std::vector<Column> columns_;
    std::vector<double> squares_;
    std::vector<double> dense_;  // the lower triangle
    std::unordered_map<std::uint64_t, double> sparse_;
    size_t pair_count_ = 0;
};

}  // namespace jobmeter
