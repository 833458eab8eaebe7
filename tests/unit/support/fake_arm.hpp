// The devices of Arm servers, as Linux's drivers show them.
#pragma once

#include <cmath>

#include "tests/unit/support/fake_kernel.hpp"

namespace jobmeter {

constexpr std::uint32_t altra_midr = 0x413fd0c1, graviton3_midr = 0x411fd401, grace_midr = 0x410fd4f0,
                        graviton4_midr = 0x410fd4f1;

inline void add_scf(FakeKernel& kernel, int socket = 0, int cpu = 0) {
    kernel.add_pmu("nvidia_scf_pmu_" + std::to_string(socket),
                   {{"format/event", "config:0-32"}, {"cpumask", std::to_string(cpu)}});
}

// Returns the file of its power.
inline std::string add_acpi_meter(FakeKernel& kernel, int hwmon, const std::string& label,
                                  std::function<double()> watts) {
    const std::string folder = "/sys/class/hwmon/hwmon" + std::to_string(hwmon) + "/device/";
    kernel.files[folder + "name"] = "power_meter";
    kernel.files[folder + "power1_oem_info"] = label;
    kernel.files[folder + "power1_average_interval"] = "50";
    kernel.live_files[folder + "power1_average"] = [read = std::move(watts)] {
        return static_cast<std::uint64_t>(std::llround(read() * 1e3)) * 1000;
    };
    return folder + "power1_average";
}

}  // namespace jobmeter
