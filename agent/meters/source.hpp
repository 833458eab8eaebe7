// What the privileged start leaves to the rest of the agent: open, read-only descriptors, and how to read them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/hardware/die_layout.hpp"
#include "common/os/clock.hpp"
#include "common/os/cpu_set.hpp"
#include "common/os/fd.hpp"
#include "common/record/missing.hpp"

namespace jobmeter {

enum class Route { perf, powercap, msr };

// What one read returns: a group of perf events, a powercap file or a register.
struct Gauge {
    Fd fd;
    std::vector<Fd> members;
    std::vector<size_t> feeds{0};  // for each value, the counter to which it adds
    std::uint32_t address = 0;
    std::optional<RegisterValue> control;  // what must still be programmed, as nothing keeps other tools off it
    CpuSet read_on;                        // set where a read from elsewhere would return another die's count
};

// A scale of 2^-n, with n in a register.
struct UnitField {
    std::uint32_t address;
    int shift;
    std::uint64_t mask;
};

// One route to a quantity.
struct Source {
    Route route = Route::perf;
    std::vector<std::string> counters;
    std::vector<Gauge> gauges;
    double scale = 1;  // units per count
    std::optional<UnitField> unit_field;
    std::uint64_t mask = ~std::uint64_t{0};
    std::uint64_t range = 0;        // counts that a wrap takes away; 0 for 2^64
    Nanoseconds read_at_least = 0;  // beyond this, the kernel may lose a wrap; 0 for never
    std::uint64_t granule = 0;      // if steps come finer than this, the kernel applies too small a unit
    bool unconfirmed = false;
};

struct Quantity {
    std::vector<std::string> counters;  // as named when no route serves
    double plausible_per_s = 0;         // no socket comes near this, in units
    bool may_rest = false;              // it can rightly stand still while the socket runs
    bool freezes = true;                // with the uncore
    bool is_energy = false, is_uncore_clock = false, is_mesh = false;
    std::vector<Source> sources;  // best first
    std::vector<Obstacle> obstacles;
};

struct SocketAccess {
    std::vector<Quantity> quantities;
    std::optional<Source> uncore_limits;  // MSR 0x620
    std::optional<DieLayout> die;         // with the mesh
};

}  // namespace jobmeter
