#include "merge/model/topdown.hpp"

#include <algorithm>

namespace jobmeter::merge {
namespace {

constexpr std::array<std::string_view, event_count> event_names = {"cycles",
                                                                   "instructions",
                                                                   "ref_cycles",
                                                                   "uops_issued",
                                                                   "uops_retired",
                                                                   "fetch_bubbles",
                                                                   "recovery_cycles",
                                                                   "recovery_cycles_any",
                                                                   "one_thread_active",
                                                                   "crystal_cycles",
                                                                   "fetch_stall_cycles",
                                                                   "mispredict_cycles",
                                                                   "slots",
                                                                   "retiring",
                                                                   "bad_speculation",
                                                                   "frontend_bound",
                                                                   "backend_bound",
                                                                   "uop_dropping",
                                                                   "clears",
                                                                   "heavy_operations",
                                                                   "branch_mispredicts",
                                                                   "fetch_latency",
                                                                   "memory_bound"};

const Absent too_few_slots{"too little ran there for the top-down counters to move",
                           "mark a longer stretch of the program",
                           {},
                           Cause::unsampled};

Figure or_zero(const Figure& figure) { return figure.exists() ? figure : Figure::real(0); }

// Where nothing ran at all, the quotient does not matter: it is multiplied by zero.
Figure quotient_of(const Figure& above, const Figure& below, const Figure& work) {
    const bool idle = work.known() && work.value() == 0 && above.known() && below.known();
    return idle ? Figure::real(0) : ratio(above, below, too_few_slots);
}

Figure slots_left(const Sums& sums, Quantity a, Quantity b, Quantity c) {
    return sums[Quantity::slots] - sums[a] - sums[b] - sums[c];
}

void backend_is_the_rest(Sums& sums) {
    sums[Quantity::backend_bound] =
        slots_left(sums, Quantity::retiring, Quantity::frontend_bound, Quantity::bad_speculation);
}

void bad_speculation_is_the_rest(Sums& sums) {
    sums[Quantity::bad_speculation] =
        slots_left(sums, Quantity::retiring, Quantity::frontend_bound, Quantity::backend_bound);
}

// Sandy Bridge to Cascade Lake. A thread has the whole width while it is alone on its core, and else half.
void intel_cycles(const Events& events, Pipeline pipeline, Sums& sums) {
    const Figure& cycles = events[Event::cycles];
    Figure alone = Figure::real(1);
    if (pipeline.smt) alone = quotient_of(events[Event::one_thread_active], events[Event::crystal_cycles], cycles);
    const Figure width = pipeline.width / 2 * (alone.exists() ? Figure::real(1) + alone : alone);
    const bool of_both_threads = events[Event::recovery_cycles_any].exists();
    const Figure& recovery = events[of_both_threads ? Event::recovery_cycles_any : Event::recovery_cycles];
    const bool sibling_busy = alone.value() < 0.9 && cycles.value() > 0;
    const Figure recovery_slots =
        (width * or_zero(recovery)).estimated_if(!recovery.exists() || (sibling_busy && !of_both_threads));

    sums[Quantity::slots] = width * cycles;
    sums[Quantity::retiring] = events[Event::uops_retired].as_real();
    sums[Quantity::frontend_bound] = events[Event::fetch_bubbles].as_real();
    sums[Quantity::bad_speculation] = events[Event::uops_issued] - (events[Event::uops_retired] - recovery_slots);
    backend_is_the_rest(sums);
}

void intel_knights(const Events& events, Pipeline pipeline, Sums& sums) {
    sums[Quantity::slots] = pipeline.width * events[Event::cycles];
    sums[Quantity::retiring] = events[Event::uops_retired].as_real();
    sums[Quantity::frontend_bound] = pipeline.width * events[Event::fetch_stall_cycles];
    sums[Quantity::bad_speculation] = pipeline.width * events[Event::mispredict_cycles];
    backend_is_the_rest(sums);
}

// Ice Lake and later. The four counts come from 8-bit fractions and need not add up to the slots, so each is taken as
// a part of their sum.
void intel_slots(const Events& events, Pipeline pipeline, Sums& sums) {
    if (!events[Event::bad_speculation].exists() || !events[Event::backend_bound].exists()) return;
    const Figure& slots = events[Event::slots];
    const Figure all_four = events[Event::retiring] + events[Event::bad_speculation] + events[Event::frontend_bound] +
                            events[Event::backend_bound];
    const Figure to_slots = quotient_of(slots, all_four, slots);
    const Figure dropped = or_zero(events[Event::uop_dropping]);

    sums[Quantity::slots] = slots.as_real();
    sums[Quantity::retiring] = to_slots * events[Event::retiring];
    sums[Quantity::frontend_bound] = to_slots * events[Event::frontend_bound] - dropped;
    sums[Quantity::backend_bound] = to_slots * events[Event::backend_bound] + pipeline.width * events[Event::clears];
    bad_speculation_is_the_rest(sums);
    sums[Quantity::heavy_operations] = to_slots * events[Event::heavy_operations];
    sums[Quantity::branch_mispredicts] = to_slots * events[Event::branch_mispredicts];
    sums[Quantity::fetch_latency] = to_slots * events[Event::fetch_latency] - dropped;
    sums[Quantity::memory_bound] = to_slots * events[Event::memory_bound];
}

void intel_atom(const Events& events, Pipeline pipeline, Sums& sums) {
    sums[Quantity::slots] = pipeline.width * events[Event::cycles];
    sums[Quantity::retiring] = events[Event::retiring].as_real();
    sums[Quantity::frontend_bound] = events[Event::frontend_bound].as_real();
    sums[Quantity::backend_bound] = events[Event::backend_bound].as_real();
    sums[Quantity::bad_speculation] = events[Event::bad_speculation].as_real();
    if (!events[Event::bad_speculation].exists()) bad_speculation_is_the_rest(sums);
}

void amd_slots(const Events& events, Pipeline pipeline, Sums& sums) {
    sums[Quantity::slots] = pipeline.width * events[Event::cycles];
    sums[Quantity::retiring] = events[Event::uops_retired].as_real();
    sums[Quantity::frontend_bound] = events[Event::frontend_bound].as_real();
    sums[Quantity::backend_bound] = events[Event::backend_bound].as_real();
    sums[Quantity::bad_speculation] = events[Event::uops_issued] - events[Event::uops_retired];
    sums[Quantity::smt_contention] =
        slots_left(sums, Quantity::retiring, Quantity::frontend_bound, Quantity::backend_bound) -
        sums[Quantity::bad_speculation];
}

}  // namespace

std::optional<Event> event_named(std::string_view name) {
    const auto* found = std::ranges::find(event_names, name);
    if (found == event_names.end()) return std::nullopt;
    return static_cast<Event>(found - event_names.begin());
}

TopdownFormula topdown_formula(std::string_view method) {
    if (method == "intel_cycles") return intel_cycles;
    if (method == "intel_knights") return intel_knights;
    if (method == "intel_slots") return intel_slots;
    if (method == "intel_atom") return intel_atom;
    if (method == "amd_slots") return amd_slots;
    return nullptr;
}

}  // namespace jobmeter::merge
