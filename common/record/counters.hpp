// The counters that jobmeter knows by name. The agent describes its counters in a record from this table, and the
// merge judges them by it. One that is not here is merged too, by what its record says of it.
#pragma once

#include <cstdint>
#include <string_view>

namespace jobmeter::record {

namespace unit {
inline constexpr std::string_view joules = "J", bytes = "B", seconds = "s", ticks = "ticks", counts = "";
}

// Such things come in whole numbers, and are traffic that a socket can have only so much of.
constexpr bool is_countable(std::string_view of) { return of == unit::bytes || of == unit::counts; }

// What it means that a socket's record has no word of a counter.
enum class Silence {
    missing,                    // every socket should have it
    missing_if_others_have_it,  // only some processors have it
    nothing_to_count,           // it adds nothing to the job's sum
};

struct CounterKind {
    std::string_view name, unit;
    Silence silence = Silence::missing_if_others_have_it;
    bool always_advances = false;  // so a count of 0 means that it is broken
    // As in Description, in record.hpp.
    uint64_t period_ns = 0;
    std::string_view part_of;
    bool is_level = false;
    std::string_view required_as;  // its word for --require
    double bytes_per_miss = 0;     // as is usual, prefetches included; 0 if it does not follow the cores' cache misses
};

inline constexpr uint64_t rapl_period_ns = 1'000'000;

// The merge's formulas reach the first rows by their place, so add a row at the end. Records are kept for ever, so a
// name never gets another unit.
inline constexpr CounterKind counter_kinds[] = {
    {"package_energy", unit::joules, Silence::missing, true, rapl_period_ns, "", false, "energy"},
    {"dram_energy", unit::joules, Silence::missing, true, rapl_period_ns},
    {"core_energy", unit::joules, Silence::missing_if_others_have_it, true, rapl_period_ns, "package_energy"},
    {"memory_read", unit::bytes, Silence::missing, true, 0, "memory", false, "memory", 112},
    {"memory_write", unit::bytes, Silence::missing, true, 0, "memory", false, "", 32},
    {"memory", unit::bytes, Silence::nothing_to_count, true, 0, "", false, "", 144},  // reads plus writes then stand in
    {"hbm_read", unit::bytes, Silence::nothing_to_count},
    {"hbm_write", unit::bytes, Silence::nothing_to_count},
    {"uncore_clock", unit::ticks, Silence::missing, true, 0, "", false, "uncore"},
    {"power_limited", unit::seconds},
    {"mesh_up", unit::bytes},
    {"mesh_down", unit::bytes},
    {"mesh_left", unit::bytes},
    {"mesh_right", unit::bytes},
    {"mesh_odd_left", unit::bytes, Silence::nothing_to_count},
    {"mesh_odd_right", unit::bytes, Silence::nothing_to_count},
};

// The name of a user's event starts with this.
inline constexpr const char* event_prefix = "event:";
inline constexpr CounterKind event_kind{"", unit::counts, Silence::missing}, unknown_kind{"", unit::counts};

constexpr const CounterKind& kind_named(std::string_view name) {
    for (const CounterKind& kind : counter_kinds) {
        if (kind.name == name) return kind;
    }
    return name.starts_with(event_prefix) ? event_kind : unknown_kind;
}

}  // namespace jobmeter::record
