#pragma once

#include <bit>

#include "common/hardware/cores.hpp"
#include "common/protocol/messages.hpp"

namespace jobmeter {

// A plan names the SVE vector length with which the program started. Where the markers saw it work with another, that
// one counts. `seen` is as in their tables.
inline CorePlan at_vector_lengths(CorePlan plan, std::uint32_t seen) {
    if (seen == 0) return plan;
    const int worth = std::has_single_bit(seen) ? std::countr_zero(seen) : 0;
    for (CorePlan::Unit& unit : plan.units) {
        for (std::vector<std::string>& group : unit.groups) {
            for (std::string& event : group) {
                if (event.starts_with(scalable_flops_prefix))
                    event = std::string(scalable_flops_prefix) + std::to_string(worth);
            }
        }
    }
    return plan;
}

}  // namespace jobmeter
