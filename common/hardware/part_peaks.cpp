#include "common/hardware/part_peaks.hpp"

#include <algorithm>

#include "common/hardware/arm_chips.hpp"

namespace jobmeter {
namespace {

struct Part {
    std::string_view model, in_brand_name;  // an empty model is any
    double socket_gb;                       // 0 where it is not known
};

// The first match counts.
constexpr Part parts_unlike_their_row[] = {
    {"Skylake-SP or Cascade Lake", "Gold 62", 141},  // 6 x DDR4-2933
    {"Skylake-SP or Cascade Lake", "Platinum 82", 141},
    {"Skylake-SP or Cascade Lake", "Platinum 92", 282},  // two such dies
    {"Granite Rapids", "Xeon(R) 69", 614},               // 12 x DDR5-6400
    {"Sierra Forest", "Xeon(R) 69", 614},
    {"Zen 4 (EPYC)", "EPYC 8", 230},  // 6 x DDR5-4800
    {"", "Threadripper", 0},
    {"", "Ryzen AI", 0},
    {"", " D-", 0},
    {"Zen 5", "Ryzen", 90},  // 2 x DDR5-5600
    {"Zen 5", "EPYC 4", 90},
};

}  // namespace

std::optional<PeakRates> peaks_of(std::string_view model, std::string_view brand_name) {
    for (const ArmChip& chip : arm_chips()) {
        if (chip.name == model && chip.peaks.socket_gb > 0) return chip.peaks;
    }
    const auto row = std::ranges::find(processors(), model, &Processor::name);
    if (row == processors().end()) return std::nullopt;
    PeakRates peaks = row->peaks;
    const auto* part = std::ranges::find_if(parts_unlike_their_row, [&](const Part& one) {
        return (one.model.empty() || one.model == model) && brand_name.find(one.in_brand_name) != brand_name.npos;
    });
    if (part != std::end(parts_unlike_their_row)) peaks.socket_gb = part->socket_gb;
    return peaks.socket_gb > 0 ? std::optional{peaks} : std::nullopt;
}

}  // namespace jobmeter
