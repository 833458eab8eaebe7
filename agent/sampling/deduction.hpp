// What a rank's stopwatches and counters hold that does not belong in its record: the time for which it was suspended,
// and the counts of a script's earlier steps.
#pragma once

#include "agent/sampling/process_tables.hpp"

namespace jobmeter {

class Deduction {
public:
    void start_counts_at(std::vector<std::uint64_t> core) { earlier_core_ = std::move(core); }
    // `movement` is what the rank's threads did in that time.
    void add_suspension(Nanoseconds time, double ticks, const Movement& movement, const RegionTree& tree);

    Nanoseconds suspended() const { return suspended_; }
    std::vector<std::uint64_t> own_counts(std::vector<std::uint64_t> core) const;
    MarkerTotals own_totals(MarkerTotals totals) const;

private:
    std::vector<std::uint64_t> earlier_core_;
    Nanoseconds suspended_ = 0;
    // Nested regions included; no_region stands for any. Of the longest thread, and summed over threads.
    std::map<RegionId, marker::Ticks> suspended_in_, threads_suspended_in_;
};

}  // namespace jobmeter
