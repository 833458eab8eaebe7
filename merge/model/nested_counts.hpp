// The core counts of a rank's region beside those of the regions that are nested in it.
#pragma once

#include <span>

#include "merge/model/rank_figures.hpp"

namespace jobmeter::merge {

// One region of a rank, and the next below it. All have their inclusive counts.
struct Family {
    RankRegion& parent;
    uint64_t own_ns = 0;  // of the parent, outside all others
    std::vector<RankRegion*> children;
};

// Whether the parent's counts less its children's may be off by over a tenth.
bool remainder_is_doubtful(const Family& family);

// Shrinks the children's counts until they fit into the parent's, the least certain ones most. Where the parent's own
// part was measured, it takes part in this, and all are made to add up.
void fit_into_parent(const Family& family, std::span<const Quantity> core_quantities);

// For sums over ranks, in which some ranks may stand in for others.
void keep_within(const Sums& parent, Sums& child, std::span<const Quantity> core_quantities);

// Leaves the parent its own part.
void take_out_children(const Family& family, std::span<const Quantity> core_quantities);

}  // namespace jobmeter::merge
