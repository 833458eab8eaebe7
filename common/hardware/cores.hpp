// Each design of core as one row: its width, its events, and the formula that turns their counts into top-down.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/hardware/pmu.hpp"

namespace jobmeter {

struct CoreEvent {
    std::string name;  // as in records; each count of "flops_N" is N operations
    std::uint64_t config;
    bool is_generic = false;  // one of PERF_TYPE_HARDWARE, which the kernel maps
    std::uint64_t config1 = 0, config2 = 0;
    const char* other_pmu = nullptr;  // in place of the core's; it counts in the kernel too, which needs a privilege
    bool always_counts = false;       // in any code with some arithmetic. Arm opens events that it lacks, which stay 0
};

// Arm counts operations in two events. The second is for SVE, as if vectors had 128 bits, so its name ends with what
// a count is worth at the thread's vector length. That is 0 where the length is unknown, or changed.
inline constexpr std::string_view fixed_flops = "fixed_flops", scalable_flops_prefix = "scalable_flops_";

// The operations that one count of this event stands for. Empty if it counts none.
std::optional<unsigned> flops_per_count(std::string_view event);

// By the processor's name in a record. A thread may choose any power of two from 128 up to it. 0 if none is known.
int longest_sve_bits(std::string_view processor);

// Events that must be counted at the same time.
struct Bundle {
    std::vector<CoreEvent> events;
    std::vector<CoreEvent> without_privilege;  // what stands in, where they need one
};

// All its bundles, or nothing.
struct Feature {
    std::string counter;  // its name when it is missing
    std::vector<Bundle> bundles;
    std::string reason, remedy;  // where there are none
};

// What the formulas may ask for.
inline constexpr std::string_view formula_events[] = {"cycles",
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
                                                      "memory_bound",
                                                      "unfed_cycles",
                                                      "incomplete_cycles",
                                                      "load_cycles",
                                                      "stalled_slots",
                                                      "mispredictions"};

// One kind of core's counts over one stretch, as if every group had counted all the time.
struct CoreCounts {
    // A name that is not in `formula_events` does not compile.
    struct Event {
        consteval Event(const char* name) : index(std::ranges::find(formula_events, name) - formula_events) {
            if (index == std::size(formula_events)) throw std::logic_error("no such event");
        }
        size_t index;
    };

    // NaN where it is not known, so that what follows from it is NaN too.
    double operator[](Event event) const { return values[event.index].value_or(NAN); }
    bool has(Event event) const { return values[event.index].has_value(); }

    double width = 0;
    bool smt = false;
    std::array<std::optional<double>, std::size(formula_events)> values;  // empty where the core has no such event
};

// In slots rather than shares, so that ranks and regions add up. NaN where the counts do not give it.
struct Slots {
    double all = NAN, retiring = NAN, bad_speculation = NAN, frontend_bound = NAN, backend_bound = NAN;
    double smt_contention = NAN;
    double heavy_operations = NAN, branch_mispredicts = NAN, fetch_latency = NAN, memory_bound = NAN;
    enum Doubt { none, recovery, every_share } doubt = none;  // recovery moves bad speculation and the back end
};

// Records name their method, so a name keeps its meaning for good.
struct TopdownMethod {
    std::string_view name = "none";
    Slots (*formula)(const CoreCounts&) = nullptr;
    // The core counts its slots itself, and divides them by 8-bit fractions of all since the thread's last read.
    bool from_fractions = false;
};

struct CoreModel {
    std::string_view name;  // by which a processor's row names it
    int width = 0;
    TopdownMethod method;
    Feature topdown, flops;
    std::vector<Bundle> level2;  // where it needs counters of its own
    std::vector<CoreEvent> clock{{"ref_cycles", PERF_COUNT_HW_REF_CPU_CYCLES, true}};  // what gives its frequency
    std::optional<CoreEvent> cache_misses{{"cache_misses", PERF_COUNT_HW_CACHE_MISSES, true}};  // of the last level

    // Beside cycles, the most wanted first.
    std::vector<Feature> features() const;
};

// The rows for the cores of Intel's and of Arm's architecture that have none of their own.
inline constexpr std::string_view other_intel = "other Intel", other_arm = "other Arm";

CoreEvent cycles_event();

// Some events depend on SMT, and on the core's PMU, where sysfs has one. A core that is not in the table gets only the
// kernel's generic events. `sve_bits` is the vector length with which the program starts.
CoreModel core_model(std::string_view name, const std::optional<Pmu>& pmu = {}, bool smt = false, int sve_bits = 0);

// Without a formula for "none", and for a method of a newer release.
TopdownMethod topdown_method(std::string_view name);

}  // namespace jobmeter
