// The quantities that add up, from which every metric is computed.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

#include "merge/base/figure.hpp"

namespace jobmeter::merge {

enum class Quantity : uint32_t {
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
    mesh_up,
    mesh_down,
    mesh_left,  // in a record as counted; in sums with the odd columns, and in the true direction
    mesh_right,
    mesh_odd_left,  // only in records
    mesh_odd_right,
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
    // The user's own events follow, as many as the run has.
    first_event,
};

constexpr size_t index_of(Quantity quantity) { return static_cast<size_t>(quantity); }

constexpr bool is_event(Quantity quantity) { return quantity >= Quantity::first_event; }
constexpr size_t event_index(Quantity quantity) { return index_of(quantity) - index_of(Quantity::first_event); }
constexpr Quantity event_quantity(size_t index) {
    return static_cast<Quantity>(index_of(Quantity::first_event) + index);
}

template <Quantity first, Quantity last>
constexpr auto quantities_from() {
    std::array<Quantity, index_of(last) - index_of(first) + 1> all{};
    for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<Quantity>(index_of(first) + i);
    return all;
}

template <Quantity first, Quantity last>
std::vector<Quantity> quantity_list() {
    constexpr auto all = quantities_from<first, last>();
    return {all.begin(), all.end()};
}

inline constexpr auto built_in_counters = quantities_from<Quantity::package_energy, Quantity::mesh_odd_right>();
inline constexpr auto topdown_quantities = quantities_from<Quantity::slots, Quantity::memory_bound>();
inline constexpr auto level1_quantities = quantities_from<Quantity::retiring, Quantity::smt_contention>();
inline constexpr auto level2_quantities = quantities_from<Quantity::heavy_operations, Quantity::memory_bound>();

// What one run has, with the user's events.
struct Quantities {
    void add_event(const std::string& name, bool is_of_core) {
        const Quantity quantity = event_quantity(event_names.size());
        event_names.push_back(name);
        for (auto* list : {is_of_core ? &of_cores : &counters, is_of_core ? &of_ranks : &of_sockets, &additive}) {
            list->push_back(quantity);
        }
    }
    const std::string& event_name(Quantity quantity) const { return event_names[event_index(quantity)]; }

    std::vector<std::string> event_names;
    std::vector<Quantity> counters = quantity_list<Quantity::package_energy, Quantity::mesh_odd_right>();
    std::vector<Quantity> of_sockets = quantity_list<Quantity::package_energy, Quantity::uncore_seconds>();
    std::vector<Quantity> of_cores = quantity_list<Quantity::cycles, Quantity::memory_bound>();
    std::vector<Quantity> of_ranks = quantity_list<Quantity::cycles, Quantity::cpu_time>();
    std::vector<Quantity> additive = quantity_list<Quantity::package_energy, Quantity::cpu_time>();
};

template <class T, Quantity last>
struct ByQuantity {
    // Reaching for a new event ends references to the other events.
    [[gnu::always_inline]] T& operator[](Quantity quantity) {
        return is_event(quantity) ? event(event_index(quantity)) : items[index_of(quantity)];
    }
    [[gnu::always_inline]] const T& operator[](Quantity quantity) const {
        if (!is_event(quantity)) return items[index_of(quantity)];
        return event_index(quantity) < events.size() ? events[event_index(quantity)] : absent;
    }

    std::array<T, index_of(last) + 1> items{};
    std::vector<T> events;  // apart, so that a run without any does not pay for them

private:
    T& event(size_t index) {
        if (index >= events.size()) events.resize(index + 1);
        return events[index];
    }

    static inline const T absent{};
};

template <class T>
using ByCounter = ByQuantity<T, Quantity::mesh_odd_right>;

// What is known of a job, a socket, a rank or a region.
struct Sums : ByQuantity<Figure, Quantity::time_max_world> {
    bool ranks_took_turns = false;  // so sums over its time overstate its rates
};

enum class Unit { joules, bytes, ticks, seconds, counts };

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

inline constexpr std::string_view event_prefix = "event:";  // of an event's name in records
inline constexpr CounterKind event_kind{"", Unit::counts, Silence::missing, false};

inline constexpr std::array<CounterKind, built_in_counters.size()> counter_kinds{{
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
    {"mesh_up", Unit::bytes, Silence::missing_if_others_have_it, false},
    {"mesh_down", Unit::bytes, Silence::missing_if_others_have_it, false},
    {"mesh_left", Unit::bytes, Silence::missing_if_others_have_it, false},
    {"mesh_right", Unit::bytes, Silence::missing_if_others_have_it, false},
    {"mesh_odd_left", Unit::bytes, Silence::nothing_to_count, false},
    {"mesh_odd_right", Unit::bytes, Silence::nothing_to_count, false},
}};

constexpr const CounterKind& kind_of(Quantity counter) {
    return is_event(counter) ? event_kind : counter_kinds[index_of(counter)];
}

// As in records.
inline std::string counter_name(const Quantities& quantities, Quantity counter) {
    return is_event(counter) ? std::string{event_prefix} + quantities.event_name(counter)
                             : std::string{kind_of(counter).name};
}

}  // namespace jobmeter::merge
