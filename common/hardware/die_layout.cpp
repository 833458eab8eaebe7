#include "common/hardware/die_layout.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace jobmeter {
namespace {

constexpr off_t capid6_offset = 0x9c, capid7_offset = 0xa0, node_id_offset = 0xc0, node_map_offset = 0xd4;
constexpr int tiles_of_smaller_dies = 18;
const std::string pci_devices = "/sys/bus/pci/devices/";

// Without the privilege the file just ends early, and that is not a zero.
std::optional<std::uint32_t> config_word(Kernel& kernel, const std::string& device, off_t offset) {
    const Fd config = kernel.open(pci_devices + device + "/config", O_RDONLY).fd;
    std::uint32_t word = 0;
    return config && kernel.read_at(config.get(), &word, sizeof word, offset) == sizeof word ? std::optional(word)
                                                                                             : std::nullopt;
}

std::optional<int> package_of_ubox(Kernel& kernel, const std::string& ubox) {
    const auto node = config_word(kernel, ubox, node_id_offset), map = config_word(kernel, ubox, node_map_offset);
    for (int package = 0; node && map && package < 8; ++package) {
        if ((*map >> 3 * package & 7) == (*node & 7)) return package;
    }
    return std::nullopt;
}

// The device with CAPID6 belongs to the nearest UBox before it in its PCI segment.
std::optional<std::uint64_t> read_capid6(Kernel& kernel, const Socket& socket, const MeshFacts& facts) {
    std::string ubox;
    for (const std::string& device : kernel.list(pci_devices)) {
        const auto id = kernel.read_text(pci_devices + device + "/device");
        if (id != facts.ubox_device && id != facts.capid_device) continue;
        if (kernel.read_text(pci_devices + device + "/vendor") != "0x8086") continue;
        if (id == facts.ubox_device) ubox = device;
        const bool shares_segment = ubox.substr(0, ubox.find(':')) == device.substr(0, device.find(':'));
        if (id != facts.capid_device || !shares_segment || package_of_ubox(kernel, ubox) != socket.package) continue;
        const auto low = config_word(kernel, device, capid6_offset), high = config_word(kernel, device, capid7_offset);
        if (low && high) return (std::uint64_t{*high} << 32 | *low) & ((std::uint64_t{1} << facts.tiles) - 1);
    }
    return std::nullopt;
}

// Bits and CHAs are numbered down each column, from the left.
std::vector<Tile> places_of(std::uint64_t enabled) {
    std::vector<Tile> places;
    for (int column = 0; column < DieLayout::columns; ++column) {
        for (int row = 0; row < DieLayout::rows; ++row) {
            const Tile tile{row, column};
            if (tile == DieLayout::memory_controllers[0] || tile == DieLayout::memory_controllers[1]) continue;
            if (enabled & 1) places.push_back(tile);
            enabled >>= 1;
        }
    }
    return places;
}

}  // namespace

DieLayout read_die_layout(Kernel& kernel, const Socket& socket, size_t chas) {
    const MeshFacts& facts = *socket.cpu.row->uncore.mesh;
    DieLayout layout{
        .chas = chas,
        .why_not = {"mesh", "the layout of this die is not published", "none on this processor", Cause::unsupported}};
    if (facts.tiles == 0 || socket.dies.size() > 1) return layout;
    layout.capid6 = read_capid6(kernel, socket, facts);
    if (!facts.has_layout) return layout;
    if (!layout.capid6) {
        layout.why_not = {"mesh", "the agent may not read CAPID6, the register of enabled tiles", "run it as root",
                          Cause::denied};
    } else if (static_cast<size_t>(std::popcount(*layout.capid6)) != chas) {
        layout.why_not = {"mesh", fmt::format("CAPID6 does not match the {} CHAs that count", chas),
                          "try a newer kernel", Cause::unsupported};
    } else if (*layout.capid6 >> tiles_of_smaller_dies) {
        layout.places = places_of(*layout.capid6);
    }
    return layout;
}

}  // namespace jobmeter
