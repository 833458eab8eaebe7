// The controls: hardware limits that a job may hold while it runs. The command line, the settings word, the agent's
// request, the policy, the keeper, the record, the reports and the doctor all follow these rows. How a control is
// saved, set and restored is its driver's part: see agent/privileged/control_driver.hpp.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace jobmeter {

struct UnitPrefix {
    const char* name;
    double size;
};

// jobmeter prints a value in the first.
inline constexpr UnitPrefix hertz_units[] = {{"GHz", 1e9}, {"MHz", 1e6}, {"kHz", 1e3}, {"Hz", 1}};

// What a control acts on. A job that has only part of a socket needs the policy's `shared` for a whole socket's.
enum class ControlScope { own_cpus, whole_socket };

struct Control {
    const char* name;   // the option is --NAME
    const char* title;  // in messages
    const char* right;  // in the policy
    ControlScope scope;

    std::span<const UnitPrefix> units;
    double step;  // a value is a whole number of steps, from 1 to most_steps
    unsigned most_steps;
    int decimals;  // that show one step in the first unit

    const char *value_name, *help, *how_to_write;
    const char *min_key, *max_key;  // in a record's "machine"

    const char* subject;  // what it acts on
    const char* metric;   // that shows what was achieved
    const char *missed_warning, *why_missed;
};

inline constexpr std::array controls{
    Control{.name = "uncore-frequency",
            .title = "uncore frequency",
            .right = "uncore-frequency",
            .scope = ControlScope::whole_socket,
            .units = hertz_units,
            .step = 1e8,
            .most_steps = 127,
            .decimals = 1,
            .value_name = "FREQUENCY",
            .help = "Hold the uncore at 1.8GHz, or within 1.2GHz:2GHz",
            .how_to_write = "give a multiple of 100 MHz with its unit and a decimal point, such as 1.8GHz",
            .min_key = "uncore_min_hz",
            .max_key = "uncore_max_hz",
            .subject = "uncore",
            .metric = "uncore_frequency_hz",
            .missed_warning = "uncore_frequency_differs",
            .why_missed = "a power limit overrides the request, and the clock stops while an idle socket sleeps"},
};

// The one that `jobmeter sweep` varies.
inline constexpr const Control& swept_control = controls[0];

// The key of what was asked for, from that of what was found.
inline std::string requested(const char* key) { return std::string("requested_") + key; }

// Null if there is none.
constexpr const Control* find_control(std::string_view name) {
    for (const Control& control : controls) {
        if (name == control.name) return &control;
    }
    return nullptr;
}

constexpr size_t row_of(const Control& control) { return &control - controls.data(); }

// The lower and the upper limit, in a control's steps.
struct StepRange {
    unsigned min = 0, max = 0;

    bool operator==(const StepRange&) const = default;
};

using HeldRanges = std::map<const Control*, StepRange>;

}  // namespace jobmeter
