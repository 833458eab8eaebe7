#include <algorithm>

#include "common/hardware/processors.hpp"

namespace jobmeter {

CpuIdentity identify_cpu(Kernel& kernel) {
    // Only the first CPU's entry: producing all of them takes a large node tens of milliseconds.
    const std::string text = kernel.read_text("/proc/cpuinfo", 4096).value_or("");
    CpuIdentity cpu;
    double bogomips = 0;
    for (const std::string_view line : split(text, '\n')) {
        const size_t colon = line.find(':');
        if (colon == std::string_view::npos) break;
        const std::string_view key = trim(line.substr(0, colon)), value = trim(line.substr(colon + 1));
        if (key == "vendor_id" && value == "GenuineIntel") cpu.vendor = Vendor::intel;
        if (key == "vendor_id" && value == "AuthenticAMD") cpu.vendor = Vendor::amd;
        if (key == "cpu family") cpu.family = parse_integer<int>(value).value_or(0);
        if (key == "model") cpu.model = parse_integer<int>(value).value_or(0);
        if (key == "model name") cpu.name = value;
        if (key == "bogomips") bogomips = leading_real(value);
    }
    if (cpu.vendor != Vendor::other) cpu.nominal_hz = bogomips * 1e6 / 2;  // on x86 the kernel derives it from the TSC
    if (cpu.name.empty()) cpu.name = "unnamed processor";

    const auto holds_model = [&](ModelRange range) { return cpu.model >= range.first && cpu.model <= range.last; };
    for (const Processor& row : processors()) {
        if (row.vendor == cpu.vendor && row.family == cpu.family &&
            std::any_of(row.models.begin(), row.models.end(), holds_model)) {
            cpu.row = &row;
            break;
        }
    }
    return cpu;
}

}  // namespace jobmeter
