// Shares out each sample's memory traffic by the ranks' cache misses, which holds even where the traffic saturates.
// How many bytes a miss stands for is fitted for each kind of visit. See docs/method.md.
#pragma once

#include <deque>
#include <limits>
#include <span>
#include <vector>

namespace jobmeter {

class MissShares {
public:
    // One kind's part of a sample. `doubt` is from 0 to 1, and `is_unseen` means asleep, in the kernel or not known.
    struct Part {
        size_t kind, column;
        double seconds, misses, doubt;
        bool is_unseen;
    };
    // In counts.
    struct Share {
        double amount = 0, error = 0;
    };

    // For each of the socket's counters, what it usually counts for a miss; 0 if it is not memory traffic.
    void set_usual(std::span<const double> counts_per_miss);
    // Any sample, as early as possible, since the lowest and the highest rate should be known beforehand.
    void look_at(double length, std::span<const double> steps);
    // Samples wait here, so that they gain from the factors that later ones give.
    void add(std::vector<Part> parts, double length, std::vector<double> steps);
    void share_all();

    // By column, of which the last may be missing.
    const std::vector<Share>& of_counter(size_t index) const { return counters_[index].shares; }

private:
    static constexpr size_t most_waiting = 128, most_waiting_parts = 1024;

    struct Sample {
        std::vector<Part> parts;
        double length;
        std::vector<double> steps;
    };
    struct Factor {
        Factor();
        void update();

        // Of the logarithm of a kind's counts for a miss over the usual ones, in the samples that the kind dominated.
        double weight = 0, sum = 0, squares = 0;
        double value, variance;  // times the usual counts; of its logarithm
    };
    struct Counter {
        double usual = 0, lowest_per_s = std::numeric_limits<double>::max(), highest_per_s = 0;
        std::vector<Factor> factors;  // by kind
        std::vector<Share> shares;

        Factor& factor_of(size_t kind);
        double above_rest(double step, double length) const;
        void learn(const Sample& sample, double step);
        void share(const Sample& sample, double step);
    };

    void share_oldest();

    std::vector<Counter> counters_;
    std::deque<Sample> waiting_;
    size_t waiting_parts_ = 0, unsaturated_in_a_row_ = 0;
};

}  // namespace jobmeter
