// From Ice Lake on, a core gives top-down as 8-bit fractions of a thread's slots since the kernel last reset them. It
// does that only when the counters are read while the thread runs. A worker that sleeps whenever the markers read
// would carry its whole history into each short region, so the agent reads the counters of ranks with workers too.
#pragma once

#include <random>

#include "agent/sampling/rank.hpp"

namespace jobmeter {

class FractionResets {
public:
    explicit FractionResets(Kernel& kernel) : kernel_(kernel) {}

    // After each sample. `age` is the job's.
    void run(std::map<int, Rank>& ranks, Nanoseconds age);
    // When the next sample should come at the latest.
    Nanoseconds due() const { return followed_.empty() ? std::numeric_limits<Nanoseconds>::max() : due_; }
    // The mean time between the reads. Empty for a rank that never needed them.
    std::optional<Nanoseconds> interval_of(const Rank& rank) const;

private:
    struct Reads {
        Nanoseconds first = 0, last = 0;
        int count = 0;
    };

    void look_for_workers(std::map<int, Rank>& ranks);
    bool has_workers(int pid);
    void reset_all(Nanoseconds now);

    Kernel& kernel_;
    std::vector<const Rank*> followed_;
    std::map<const Rank*, Reads> reads_;
    int last_looked_at_ = -1;
    Nanoseconds due_ = 0, look_due_ = 0;
    double slowness_ = 1;  // the interval, over the usual one
    std::minstd_rand random_;
};

}  // namespace jobmeter
