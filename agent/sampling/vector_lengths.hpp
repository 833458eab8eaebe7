// A count of SVE operations is worth the vector length of its thread, which only the markers can see.
#pragma once

#include "agent/sampling/process_tables.hpp"
#include "common/protocol/messages.hpp"
#include "common/record/record.hpp"

namespace jobmeter {

// A plan names the length with which the program started. Where the markers saw it work with another, that one counts.
// `seen` is as in their tables.
CorePlan at_vector_lengths(CorePlan plan, std::uint32_t seen);

// `core` is the rank's values in the record.
record::SveSeen sve_seen(const CorePlan& plan, std::span<const std::uint64_t> core, const MarkerTotals& totals,
                         const message::RankSeen& rank);

}  // namespace jobmeter
