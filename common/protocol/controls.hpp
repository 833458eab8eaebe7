// The controls: hardware limits that a job may hold while it runs. The command line, the settings word, the agent's
// request, the policy, the keeper, the record, the reports and the doctor all follow these rows. How a control is
// saved, set and restored is its driver's part: see agent/privileged/control_driver.hpp.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace jobmeter {

struct UnitPrefix {
    const char* name;
    double size;
};

// jobmeter prints a value in the first.
inline constexpr UnitPrefix hertz_units[] = {{"GHz", 1e9}, {"MHz", 1e6}, {"kHz", 1e3}, {"Hz", 1}};
inline constexpr UnitPrefix watt_units[] = {{"W", 1}, {"kW", 1e3}};

// What a control acts on. A job that has only part of a socket needs the policy's `shared` for a whole socket's.
enum class ControlScope { own_cpus, whole_socket };

struct Control {
    const char* name;   // the option is --NAME
    const char* title;  // in messages
    const char* right;  // in the policy
    ControlScope scope;
    bool is_ceiling = false;  // an upper limit alone, which has held if it is not reached; its two keys are the same

    std::span<const UnitPrefix> units;
    double step;  // a value is a whole number of steps, from 1 to most_steps
    unsigned most_steps;
    int decimals;  // that show one step in the first unit

    const char *value_name, *help, *how_to_write;
    const char* example_series;
    const char* slurm_option = nullptr;  // of srun, which needs no privilege and takes kHz
    const char *min_key, *max_key;       // in a record's "machine"

    const char* subject;  // what it acts on
    const char* limits;   // what the doctor calls them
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
            .example_series = "1.2GHz:2.4GHz:0.2GHz",
            .min_key = "uncore_min_hz",
            .max_key = "uncore_max_hz",
            .subject = "uncore",
            .limits = "uncore limits",
            .metric = "uncore_frequency_hz",
            .missed_warning = "uncore_frequency_differs",
            .why_missed = "a power limit overrides the request, and the clock stops while an idle socket sleeps"},
    Control{.name = "core-frequency",
            .title = "core frequency",
            .right = "core-frequency",
            .scope = ControlScope::own_cpus,
            .units = hertz_units,
            .step = 1e8,
            .most_steps = 127,
            .decimals = 1,
            .value_name = "FREQUENCY",
            .help = "Hold the job's cores at 2GHz, or within 1.2GHz:2GHz",
            .how_to_write = "give a multiple of 100 MHz with its unit and a decimal point, such as 2.1GHz",
            .example_series = "1.6GHz:2.8GHz:0.4GHz",
            .slurm_option = "--cpu-freq",
            .min_key = "core_min_hz",
            .max_key = "core_max_hz",
            .subject = "cores",
            .limits = "core limits",
            .metric = "core_frequency_hz",
            .missed_warning = "core_frequency_differs",
            .why_missed = "a driver may offer only some frequencies, power and heat override the request, and a core "
                          "that the job has only in part is left alone"},
    Control{
        .name = "power-cap",
        .title = "power cap",
        .right = "power-cap",
        .scope = ControlScope::whole_socket,
        .is_ceiling = true,
        .units = watt_units,
        .step = 1,
        .most_steps = 4000,
        .decimals = 0,
        .value_name = "POWER",
        .help = "Keep each socket's package below a power such as 150W",
        .how_to_write = "give one socket's limit in whole watts with the unit, such as 150W",
        .example_series = "120W:200W:20W",
        .min_key = "power_limit_w",
        .max_key = "power_limit_w",
        .subject = "package",
        .limits = "power limit",
        .metric = "package_power_w",
        .missed_warning = "power_cap_exceeded",
        .why_missed = "a cap bounds the mean over about a second, and cannot go below what the slowest clocks take"},
};

// The key of what was asked for, from that of what was found.
inline std::string requested(const char* key) { return std::string("requested_") + key; }

// Each key of its limits once.
inline std::vector<const char*> keys_of(const Control& control) {
    return control.is_ceiling ? std::vector{control.max_key} : std::vector{control.min_key, control.max_key};
}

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
