// What each processor model counts, and with which codes. Raw codes are preferred to the kernel's aliases, which
// some kernels have had wrong.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/os/kernel.hpp"

namespace jobmeter {

enum class Vendor { intel, amd, arm, other };  // arm is any maker of that architecture

// Where the unit of RAPL's DRAM domain comes from.
enum class DramUnit {
    no_domain,
    as_package,
    fixed,              // 2^-16 J, whatever the unit register says
    as_package_always,  // although kernels before late 2022 applied the fixed one
};

struct EnergyFacts {
    DramUnit dram = DramUnit::no_domain;
    bool cores = false;
    bool throttled_time = false;
    bool perf_overlooks_wraps = false;  // the TPMI driver
};

// Events are in perf's syntax, for the PMU's own format files. Each list is summed, over all boxes.
struct TrafficEvents {
    std::string pmu;
    std::vector<std::string> reads, writes;  // without writes, `reads` counts both
    int bytes = 64;
    bool unconfirmed = false;
};

struct ClockEvent {
    std::string pmu, event;
    size_t boxes = 1;  // how many to average, where they have separate clocks
};

struct RegisterValue {
    std::uint32_t address;
    std::uint64_t value;
};

constexpr std::uint64_t counter_enabled = 1 << 22;  // in an uncore control register

struct ClockRegisters {
    std::uint32_t control, counter;
};

// A CHA's registers follow its base: the box's control, then the controls, and further on the counters.
constexpr std::uint32_t links_per_cha = 4, cha_control_offset = 1, cha_counter_offset = 8;
constexpr int mesh_bytes_per_count = 32;

struct MeshFacts {
    std::array<std::uint64_t, links_per_cha> links;  // of the data ring: up, down, left and right, both polarities
    std::vector<std::uint32_t> cha_bases;
    bool unconfirmed = false;  // its bytes per count
    int tiles = 0;             // the bits of CAPID6 and CAPID7; 0 where their place is not known
    std::string ubox_device, capid_device;
    bool has_layout = false;
};

struct UncoreFacts {
    std::vector<ClockEvent> events;  // alternatives, best first
    std::optional<ClockRegisters> registers;
    std::optional<RegisterValue> unfreeze;
    bool ratio_limit_register = false;
    std::optional<MeshFacts> mesh;
};

struct ModelRange {
    ModelRange(int only) : first(only), last(only) {}
    ModelRange(int from, int to) : first(from), last(to) {}
    int first, last;
};

// Against which a verdict holds a region's rates. docs/findings.md says where they come from.
struct PeakRates {
    double socket_gb = 0;  // a second, with all channels at their usual speed
    double core_gb = 0;    // what one core alone moves, roughly
    double flops = 0;      // of one core in a cycle, in double precision
    double hbm_gb = 0;
};

struct Processor {
    std::string_view name;
    Vendor vendor;
    int family;
    std::vector<ModelRange> models;
    EnergyFacts energy;
    std::vector<TrafficEvents> memory;  // alternatives, best first
    std::optional<TrafficEvents> hbm;
    UncoreFacts uncore;
    PeakRates peaks;
    // Rows of cores.cpp.
    std::string_view core;
    std::string_view efficient_core, low_power_core;  // of hybrid parts
};

const std::vector<Processor>& processors();

struct CpuIdentity {
    Vendor vendor = Vendor::other;
    int family = 0, model = 0;  // on Arm, the implementer and the part
    std::string name;
    double nominal_hz = 0;           // the rate of reference cycles: the TSC's, or Arm's timer's; 0 if unknown
    const Processor* row = nullptr;  // null for a model that is not in the table
};

CpuIdentity identify_cpu(Kernel& kernel);

// An Arm CPU's MIDR, which names its core and not its chip.
struct ArmCore {
    int implementer = 0, part = 0, variant = 0, revision = 0;
    std::string name;      // such as "Neoverse V2 r0p1"
    std::string_view row;  // of cores.cpp
};

// Of the first of these CPUs that is online. Empty on other architectures.
std::optional<ArmCore> identify_arm_core(Kernel& kernel, const CpuSet& cpus);

}  // namespace jobmeter
