// What the privileged start leaves to the rest of the agent: open, read-only descriptors, and how to read them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/hardware/die_layout.hpp"
#include "common/os/clock.hpp"
#include "common/os/cpu_set.hpp"
#include "common/os/kernel.hpp"
#include "common/protocol/controls.hpp"
#include "common/record/missing.hpp"

namespace jobmeter {

class PowerSum;

// The counters that one read returns: a group of perf events, or a single powercap file or register.
struct CounterGroup {
    Fd fd;
    std::vector<Fd> members;
    std::vector<size_t> feeds{0};  // for each value, the counter to which it adds
    std::vector<int> weights;      // for each value, what one count adds; empty for 1
    std::uint32_t address = 0;
    std::optional<RegisterValue> control;  // what must still be programmed, as nothing keeps other tools off it
    CpuSet read_on;                        // set where a read from elsewhere would return another die's count
    std::shared_ptr<PowerSum> power;       // in place of a descriptor
};

// One way to read a counter. Each has a file, route_NAME.cpp, which also opens its counters.
struct Meter {
    const char* route;  // its name in records and messages
    // Appends the group's counts, and returns errno. It may block, so it must touch nothing but the hardware.
    int (*read)(Kernel& kernel, const CounterGroup& group, std::vector<std::uint64_t>& values);
    bool is_multiplexed = false;     // the times enabled and running come before the counts
    bool needs_programming = false;  // no driver sets its counters up, so the keeper must
    // Set if it integrates what the socket's poller reads. Returns how often that moves.
    Nanoseconds (*period_of_level)(const CounterGroup& group) = nullptr;
};

extern const Meter perf_meter, powercap_meter, msr_meter, msr_safe_meter;

// A scale of 2^-n, with n in a register.
struct UnitField {
    std::uint32_t address;
    int shift;
    std::uint64_t mask;
};

// A counter set's counters, as one meter has opened them.
struct Source {
    const Meter* meter = nullptr;
    std::vector<std::string> counters;
    std::vector<CounterGroup> groups;
    double scale = 1;  // units per count
    std::optional<UnitField> unit_field;
    std::uint64_t mask = ~std::uint64_t{0};
    std::uint64_t range = 0;        // counts that a wrap takes away; 0 for 2^64
    Nanoseconds read_at_least = 0;  // beyond this, the kernel may lose a wrap; 0 for never
    std::uint64_t granule = 0;      // if steps come finer than this, the kernel applies too small a unit
    bool unconfirmed = false;
};

struct CounterSet {
    std::vector<std::string> counters;  // as named when no route serves
    double plausible_per_s = 0;         // no socket comes near this, in units
    bool may_rest = false;              // it can rightly stand still while the socket runs
    bool freezes = true;                // with the uncore
    bool is_energy = false, is_clock = false, is_mesh = false;
    std::vector<Source> sources;  // best first
    std::vector<Obstacle> obstacles;
    std::string remedy_if_still;  // empty on x86, whose remedies depend on the caller
};

// A control's present limits, in its unit.
struct Limits {
    double min, max;
};
using LimitsReader = std::function<std::optional<Limits>()>;
using LimitsReaders = std::map<const Control*, LimitsReader>;

// Reads meters that may be slow, and returns the time until it is to be called again.
using Poller = std::function<Nanoseconds(Kernel&)>;

struct SocketAccess {
    std::vector<CounterSet> counter_sets;
    Poller poller;  // may be null
    LimitsReaders limits_readers;
    std::optional<DieLayout> die;  // with the mesh
};

}  // namespace jobmeter
