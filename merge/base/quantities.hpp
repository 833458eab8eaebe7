// The quantities that add up, from which every metric is computed.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "merge/base/figure.hpp"

namespace jobmeter::merge {

enum class Quantity : uint8_t {
    // A socket's counters, in the order of `counter_kinds`.
    package_energy,
    dram_energy,
    core_energy,
    memory_read,
    memory_write,
    memory,
    hbm_read,
    hbm_write,
    uncore_clock,
    power_limited,
    socket_seconds,
    uncore_seconds,  // of the sockets whose clocks are in uncore_clock
    // A rank's counters.
    cycles,
    instructions,
    flops,
    unhalted_seconds,
    slots,
    retiring,
    bad_speculation,
    frontend_bound,
    backend_bound,
    smt_contention,
    heavy_operations,
    branch_mispredicts,
    fetch_latency,
    memory_bound,
    cpu_time,
    // Means and extremes, which do not add up over ranks.
    time,
    time_min,
    time_max,
    time_min_rank,
    time_max_rank,
    time_min_world,
    time_max_world,
};

constexpr size_t index_of(Quantity quantity) { return static_cast<size_t>(quantity); }

template <Quantity first, Quantity last>
constexpr auto quantities_from() {
    std::array<Quantity, index_of(last) - index_of(first) + 1> all{};
    for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<Quantity>(index_of(first) + i);
    return all;
}

inline constexpr auto counter_quantities = quantities_from<Quantity::package_energy, Quantity::power_limited>();
inline constexpr auto socket_quantities = quantities_from<Quantity::package_energy, Quantity::uncore_seconds>();
inline constexpr auto core_quantities = quantities_from<Quantity::cycles, Quantity::memory_bound>();
inline constexpr auto rank_quantities = quantities_from<Quantity::cycles, Quantity::cpu_time>();
inline constexpr auto topdown_quantities = quantities_from<Quantity::slots, Quantity::memory_bound>();
inline constexpr auto level1_quantities = quantities_from<Quantity::retiring, Quantity::smt_contention>();
inline constexpr auto level2_quantities = quantities_from<Quantity::heavy_operations, Quantity::memory_bound>();
inline constexpr auto additive_quantities = quantities_from<Quantity::package_energy, Quantity::cpu_time>();

template <class T, Quantity last>
struct ByQuantity {
    T& operator[](Quantity quantity) { return items[index_of(quantity)]; }
    const T& operator[](Quantity quantity) const { return items[index_of(quantity)]; }

    std::array<T, index_of(last) + 1> items{};
};

template <class T>
using ByCounter = ByQuantity<T, Quantity::power_limited>;

// What is known of a job, a socket, a rank or a region.
struct Sums : ByQuantity<Figure, Quantity::time_max_world> {
    bool ranks_took_turns = false;  // so sums over its time overstate its rates
};

enum class Unit { joules, bytes, ticks, seconds };

// What it means that a socket has no word of a counter.
enum class Silence {
    missing,
    missing_if_others_have_it,
    nothing_to_count,
};

struct CounterKind {
    std::string_view name;  // in records
    Unit unit;
    Silence silence;
    bool always_advances;
};

inline constexpr ByCounter<CounterKind> counter_kinds{{{
    {"package_energy", Unit::joules, Silence::missing, true},
    {"dram_energy", Unit::joules, Silence::missing, true},
    {"core_energy", Unit::joules, Silence::missing_if_others_have_it, true},
    {"memory_read", Unit::bytes, Silence::missing, true},
    {"memory_write", Unit::bytes, Silence::missing, true},
    {"memory", Unit::bytes, Silence::nothing_to_count, true},  // reads plus writes then stand in
    {"hbm_read", Unit::bytes, Silence::nothing_to_count, false},
    {"hbm_write", Unit::bytes, Silence::nothing_to_count, false},
    {"uncore_clock", Unit::ticks, Silence::missing, true},
    {"power_limited", Unit::seconds, Silence::missing_if_others_have_it, false},
}}};

}  // namespace jobmeter::merge
