// One rank's entry in a record.
#pragma once

#include <algorithm>

#include "agent/sampling/deduction.hpp"
#include "agent/sampling/fraction_resets.hpp"
#include "agent/sampling/rank.hpp"
#include "common/record/record.hpp"

namespace jobmeter {

// Hostile tables or messages can make any time negative or absurd. The merge refuses an absurd one.
inline std::uint64_t whole_ns(double ns) { return static_cast<std::uint64_t>(std::clamp(ns + 0.5, 0.0, 1e19)); }

class RankRecorder {
public:
    // `totals` are after the deduction.
    RankRecorder(const Rank& rank, const MarkerTotals& totals, const Deduction& deduction, double ns_per_tick)
        : rank_(rank), totals_(totals), deduction_(deduction), ns_per_tick_(ns_per_tick) {}

    // Without what refers to the rest of the record or of the session.
    record::Rank entry(Nanoseconds now, double marker_pair_ns) const;
    std::optional<record::WorkerThreads> workers(const FractionResets& resets, std::uint64_t time_ns) const;

private:
    double in_ns(marker::Ticks ticks) const { return static_cast<double>(ticks) * ns_per_tick_; }
    record::PackedCounts region_rows() const;
    std::vector<record::ThreadRow> thread_rows() const;
    std::vector<record::TurnsRow> turns_rows() const;

    const Rank& rank_;
    const MarkerTotals& totals_;
    const Deduction& deduction_;
    double ns_per_tick_;
};

}  // namespace jobmeter
