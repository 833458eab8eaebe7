// Top-down's formulas, stated in slots rather than shares so that ranks and regions add up.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "merge/base/quantities.hpp"

namespace jobmeter::merge {

enum class Event : uint8_t {
    cycles,
    instructions,
    ref_cycles,
    uops_issued,
    uops_retired,
    fetch_bubbles,
    recovery_cycles,
    recovery_cycles_any,
    one_thread_active,
    crystal_cycles,
    fetch_stall_cycles,
    mispredict_cycles,
    slots,
    retiring,
    bad_speculation,
    frontend_bound,
    backend_bound,
    uop_dropping,
    clears,
    heavy_operations,
    branch_mispredicts,
    fetch_latency,
    memory_bound,
};
inline constexpr size_t event_count = static_cast<size_t>(Event::memory_bound) + 1;

std::optional<Event> event_named(std::string_view name);

// One kind of core's counts over one stretch, as if every group had counted all the time.
struct Events {
    Figure& operator[](Event event) { return counts[static_cast<size_t>(event)]; }
    const Figure& operator[](Event event) const { return counts[static_cast<size_t>(event)]; }

    std::array<Figure, event_count> counts;
};

struct Pipeline {
    double width = 0;
    bool smt = false;
};

// Sets the top-down quantities for which the events exist.
using TopdownFormula = void (*)(const Events&, Pipeline, Sums&);

// Null for "none", and for a method of a newer release.
TopdownFormula topdown_formula(std::string_view method);

}  // namespace jobmeter::merge
