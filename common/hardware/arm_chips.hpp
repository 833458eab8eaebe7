// Arm servers. A core's name says little about the chip around it, so all of this goes by the devices present.
#pragma once

#include <map>
#include <span>

#include "common/hardware/processors.hpp"

namespace jobmeter {

// Gives a name, peaks and advice. Nothing is counted by it.
struct ArmChip {
    std::string_view name;
    int part;  // of its cores' MIDR
    // Any one of these shows it; with none, the cores do.
    std::string_view pmu, rail, system_vendor;
    PeakRates peaks;
    std::string_view fabric_modules, meter_module;  // of Linux; empty where the chip has nothing for them
    std::string_view why_unmeasured;                // what has no module
};

std::span<const ArmChip> arm_chips();
// Null on any other processor.
const ArmChip* find_arm_chip(Kernel& kernel, const CpuIdentity& cpu);

struct FabricEvent {
    std::string_view terms;  // empty if there is none
    int bytes = 1;
};

// A family of PMUs that count for a socket.
struct Fabric {
    std::string_view pmu;       // the start of their names, before a number
    std::string_view alias;     // which the kernel lists only where these events exist; may be empty
    FabricEvent reads, writes;  // without writes, `reads` counts both
    std::string_view clock;     // may be empty
    int socket_bit = 0;         // if the number is an address, the socket is in the bits from here up
    bool refuses_groups = false;
    bool unconfirmed = false;
};

// Best first.
std::span<const Fabric> fabrics();

// The names of the kernel's PMUs that start with `prefix`, by the hexadecimal number that follows it.
std::map<std::uint64_t, std::string> numbered_pmus(Kernel& kernel, std::string_view prefix);

// What each of a rail's watts adds to the parts of its socket.
struct RailWeights {
    int package = 0, memory = 0, cores = 0;
};

// A file of hwmon that gives microwatts.
struct RailKind {
    std::string_view driver;
    std::string_view label;  // before the socket's number in `power1_oem_info`; if empty, ACPI's id has that number
    std::string_view file;
    RailWeights weights;
    bool may_rest = false;  // it is small, and may rightly read 0 or stand still
    bool unconfirmed = false;
};

std::span<const RailKind> rail_kinds();

// Linux's driver of ACPI's meters holds a lock while it waits for the firmware, and even a meter's label needs that
// lock. So after one read has hung, as in an earlier job, no label may be read. This is for x86 too.
bool acpi_meters_answer(Kernel& kernel);

// The folders that have this rail, by the firmware's number of their socket. It reads the labels.
std::multimap<size_t, std::string> find_rails(Kernel& kernel, const RailKind& kind);

}  // namespace jobmeter
