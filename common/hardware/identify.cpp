#include <fmt/format.h>

#include <algorithm>

#include "common/hardware/cores.hpp"
#include "common/hardware/processors.hpp"

namespace jobmeter {
namespace {

struct ArmPart {
    int implementer, part;
    std::string_view name, row;
    int longest_sve_bits = 0;
    int last_release = 0xff;  // 0x12 is r1p2
};

// From Linux 6.12's cputype.h. The first match counts.
constexpr ArmPart arm_parts[] = {
    {0x41, 0xd0c, "Neoverse N1", "Neoverse N1"},
    {0x41, 0xd40, "Neoverse V1", "Neoverse V1", 256},
    {0x41, 0xd49, "Neoverse N2", "early Neoverse N2", 128, 0x02},
    {0x41, 0xd49, "Neoverse N2", "Neoverse N2", 128},
    {0x6d, 0xd49, "Cobalt 100", "early Neoverse N2", 128},  // an N2 r0p0 under another name
    {0x41, 0xd4f, "Neoverse V2", "Neoverse V2", 128},
    {0x46, 0x001, "A64FX", "A64FX", 512},
    {0xc0, 0xac3, "AmpereOne", "AmpereOne"},
    {0xc0, 0xac4, "AmpereOne", "AmpereOne"},
};

ArmCore core_of_midr(std::uint64_t midr) {
    const auto bits = [&](int lowest, int count) { return static_cast<int>(midr >> lowest & ((1U << count) - 1)); };
    ArmCore core{bits(24, 8), bits(4, 12), bits(20, 4), bits(0, 4)};
    const auto* known = std::ranges::find_if(arm_parts, [&](const ArmPart& one) {
        return one.implementer == core.implementer && one.part == core.part &&
               16 * core.variant + core.revision <= one.last_release;
    });
    const bool is_known = known != std::end(arm_parts);
    core.row = is_known ? known->row : other_arm;
    core.name = is_known ? std::string(known->name)
                         : fmt::format("Arm core {:#05x} of implementer {:#04x}", core.part, core.implementer);
    core.name += fmt::format(" r{}p{}", core.variant, core.revision);
    return core;
}

}  // namespace

std::optional<ArmCore> identify_arm_core(Kernel& kernel, const CpuSet& cpus) {
    for (const int cpu : cpus) {
        const auto text =
            kernel.read_text(fmt::format("/sys/devices/system/cpu/cpu{}/regs/identification/midr_el1", cpu));
        if (!text || !text->starts_with("0x")) continue;
        if (const auto midr = parse_integer<std::uint64_t>(text->substr(2), 16)) return core_of_midr(*midr);
    }
    return std::nullopt;
}

int longest_sve_bits(std::string_view processor) {
    const auto* known =
        std::ranges::find_if(arm_parts, [&](const ArmPart& one) { return processor.starts_with(one.name); });
    return known == std::end(arm_parts) ? 0 : known->longest_sve_bits;
}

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
        if (key == "bogomips" || key == "BogoMIPS") bogomips = leading_real(value);
    }
    if (const auto core = cpu.vendor == Vendor::other ? identify_arm_core(kernel, kernel.affinity(0)) : std::nullopt)
        cpu = {Vendor::arm, core->implementer, core->part, core->name};
    // The kernel derives it from the TSC, or from Arm's timer.
    if (cpu.vendor != Vendor::other) cpu.nominal_hz = bogomips * 1e6 / 2;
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
