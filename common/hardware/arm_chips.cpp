// Sources: Linux 6.12 (drivers/perf, drivers/hwmon), Ampere's ACPI tables, and NVIDIA's and AWS's guides.
#include "common/hardware/arm_chips.hpp"

#include <algorithm>

#include "common/hardware/pmu.hpp"

namespace jobmeter {
namespace {

constexpr std::string_view scf = "nvidia_scf_pmu_", cmn = "arm_cmn_", dmc620 = "arm_dmc620_";
constexpr std::string_view acpi = "power_meter", xgene = "apm_xgene", whole_grace = "Grace Power Socket ";
constexpr std::string_view aws = "Amazon EC2", aws_hides_power = "AWS gives no reading of a Graviton's power";
constexpr int neoverse_n1 = 0xd0c, neoverse_v1 = 0xd40, neoverse_v2 = 0xd4f, a64fx = 0x001;

// clang-format off
constexpr ArmChip chip_table[] = {
    {"Grace", neoverse_v2, scf, whole_grace, "", {512, 28, 16}, "nvidia_cspmu", "acpi_power_meter"},
    {"Graviton2", neoverse_n1, "", "", aws, {205, 20, 8}, "arm-cmn", "", aws_hides_power},
    {"Graviton3", neoverse_v1, "", "", aws, {307, 28, 16}, "arm-cmn", "", aws_hides_power},
    {"Graviton4", neoverse_v2, "", "", aws, {538, 28, 16}, "arm-cmn", "", aws_hides_power},
    {"Altra", neoverse_n1, dmc620, xgene, "", {205, 20, 8}, "arm_dmc620_pmu and arm-cmn", "xgene-hwmon"},
    {"A64FX", a64fx, "", "", "", {}, "", "",
     "A64FX has no counters outside its cores, and jobmeter takes no figure of a socket from the cores' events"},
};

constexpr Fabric fabric_table[] = {
    {scf, "", {"event=0x1a5", 32}, {"event=0x1db", 1}, "event=0x100000000"},
    // Its name has its address over 4096, and Altra's second socket starts at 2^46.
    {dmc620, "", {"event=0x12,clkdiv2=1,mask=1,match=0", 64}, {"event=0x12,clkdiv2=1,mask=1,match=1", 64}, "",
     34, true, true},
    {cmn, "hnf_mc_reqs", {"type=0x5,eventid=0xd", 64}, {}, ""},
    {cmn, "hns_mc_reqs_local_all", {"type=0x200,eventid=0xd", 64}, {}, ""},
    {cmn, "", {}, {}, "type=0x3"},
};

// Grace has no meter of its memory, which gets what the whole socket draws beyond the others. Grace Hopper's "Module
// Power" contains these and the GPU, and comes from the GPU's driver.
constexpr RailKind rail_table[] = {
    {acpi, whole_grace, "power1_average", {.memory = 1}},
    {acpi, "CPU Power Socket ", "power1_average", {.package = 1, .memory = -1, .cores = 1}},
    {acpi, "SysIO Power Socket ", "power1_average", {.package = 1, .memory = -1}, true},
    // Nothing says over what time these are a mean, or that they cover the whole chip.
    {xgene, "", "power1_input", {.package = 1, .cores = 1}, false, true},
    {xgene, "", "power2_input", {.package = 1}, true, true},
};
// clang-format on

std::vector<std::string> folders_of_driver(Kernel& kernel, std::string_view driver) {
    const std::string root = "/sys/class/hwmon/";
    std::vector<std::string> folders;
    for (const std::string& hwmon : kernel.list(root)) {
        // Older drivers keep their files with the device.
        for (const std::string& folder : {root + hwmon, root + hwmon + "/device"}) {
            if (kernel.read_text(folder + "/name") == driver) folders.push_back(folder);
        }
    }
    return folders;
}

std::optional<size_t> socket_of_rail(Kernel& kernel, const RailKind& kind, const std::string& folder) {
    if (kind.label.empty()) {
        const std::string id = kernel.read_text(folder + "/device/firmware_node/uid").value_or("");  // as in HWM1
        return parse_integer<size_t>(id.substr(id.find_last_not_of("0123456789") + 1)).value_or(0);
    }
    const std::string label = kernel.read_text(folder + "/power1_oem_info").value_or("");
    return label.starts_with(kind.label) ? parse_integer<size_t>(label.substr(kind.label.size())) : std::nullopt;
}

bool shows_itself(Kernel& kernel, const ArmChip& chip) {
    if (!chip.system_vendor.empty()) return kernel.read_text("/sys/class/dmi/id/sys_vendor") == chip.system_vendor;
    if (chip.pmu.empty() || !numbered_pmus(kernel, chip.pmu).empty()) return true;
    return std::ranges::any_of(rail_table, [&](const RailKind& kind) {
        return (kind.label == chip.rail || kind.driver == chip.rail) &&
               (kind.label.empty() || acpi_meters_answer(kernel)) && !find_rails(kernel, kind).empty();
    });
}

}  // namespace

std::span<const ArmChip> arm_chips() { return chip_table; }
std::span<const Fabric> fabrics() { return fabric_table; }
std::span<const RailKind> rail_kinds() { return rail_table; }

const ArmChip* find_arm_chip(Kernel& kernel, const CpuIdentity& cpu) {
    for (const ArmChip& chip : chip_table) {
        if (cpu.vendor == Vendor::arm && cpu.model == chip.part && shows_itself(kernel, chip)) return &chip;
    }
    return nullptr;
}

std::map<std::uint64_t, std::string> numbered_pmus(Kernel& kernel, std::string_view prefix) {
    std::map<std::uint64_t, std::string> names;
    for (const std::string& name : kernel.list(std::string(pmu_directory))) {
        if (!name.starts_with(prefix)) continue;
        if (const auto number = parse_integer<std::uint64_t>(name.substr(prefix.size()), 16)) names[*number] = name;
    }
    return names;
}

bool acpi_meters_answer(Kernel& kernel) {
    std::vector<std::string> labels = folders_of_driver(kernel, acpi);
    for (std::string& path : labels) path += "/power1_oem_info";
    return labels.empty() || kernel.reads_return(labels);
}

std::multimap<size_t, std::string> find_rails(Kernel& kernel, const RailKind& kind) {
    std::multimap<size_t, std::string> folders;
    std::string found;
    for (const std::string& folder : folders_of_driver(kernel, kind.driver)) {
        const auto socket = folder == found + "/device" ? std::nullopt : socket_of_rail(kernel, kind, folder);
        if (socket) folders.emplace(*socket, found = folder);
    }
    return folders;
}

}  // namespace jobmeter
