// Sources: Linux 6.12 (arch/x86/events, drivers/powercap) and Intel's perfmon event lists.
#include "common/hardware/processors.hpp"

#include <fmt/format.h>

namespace jobmeter {
namespace {

// AMD's data fabric has one event for each memory channel.
std::vector<std::string> fabric_events(int first_event, int channels, std::initializer_list<int> umasks) {
    std::vector<std::string> events;
    for (int channel = 0; channel < channels; ++channel) {
        for (const int umask : umasks) {
            events.push_back(fmt::format("event={:#x},umask={:#x}", first_event + 0x40 * channel, umask));
        }
    }
    return events;
}

struct BaseRun {
    std::uint32_t first, step, count;
};

std::vector<std::uint32_t> cha_bases(std::initializer_list<BaseRun> runs) {
    std::vector<std::uint32_t> bases;
    for (const auto& [first, step, count] : runs) {
        for (std::uint32_t index = 0; index < count; ++index) bases.push_back(first + index * step);
    }
    return bases;
}

std::vector<Processor> make_table() {
    using enum Vendor;

    const EnergyFacts early_server{.dram = DramUnit::as_package, .cores = true, .throttled_time = true};
    const EnergyFacts fixed_dram{.dram = DramUnit::fixed, .throttled_time = true};
    const EnergyFacts rapids{.dram = DramUnit::as_package_always, .throttled_time = true};
    const EnergyFacts tpmi{.dram = DramUnit::as_package, .throttled_time = true, .perf_overlooks_wraps = true};
    const EnergyFacts early_client{.cores = true};
    const EnergyFacts haswell_client{.dram = DramUnit::as_package, .cores = true};
    const EnergyFacts client{.dram = DramUnit::as_package, .cores = true, .throttled_time = true};
    const EnergyFacts package_only{};

    const TrafficEvents snb_imc{"uncore_imc", {"event=0x04,umask=0x03"}, {"event=0x04,umask=0x0c"}};
    const TrafficEvents knl_imc{"uncore_imc", {"event=0x03,umask=0x01"}, {"event=0x03,umask=0x02"}};
    const TrafficEvents mcdram{"uncore_edc_eclk", {"event=0x01,umask=0x01"}, {"event=0x02,umask=0x01"}};
    const TrafficEvents icx_imc{"uncore_imc", {"event=0x04,umask=0x0f"}, {"event=0x04,umask=0x30"}};
    const TrafficEvents spr_imc{"uncore_imc", {"event=0x05,umask=0xcf"}, {"event=0x05,umask=0xf0"}};
    const TrafficEvents spr_hbm{"uncore_hbm|uncore_type_14", spr_imc.reads, spr_imc.writes, 32, true};
    const TrafficEvents gnr_imc{"uncore_imc",
                                {"event=0x05,umask=0xcf", "event=0x06,umask=0xcf"},
                                {"event=0x05,umask=0xf0", "event=0x06,umask=0xf0"}};
    const TrafficEvents client_imc{"uncore_imc", {"event=0x01"}, {"event=0x02"}};
    const TrafficEvents free_imc{"uncore_imc_free_running", {"event=0xff,umask=0x20"}, {"event=0xff,umask=0x30"}};
    const TrafficEvents zen2_fabric{"amd_df", fabric_events(0x07, 8, {0x38}), {}, 64, true};
    const TrafficEvents zen4_fabric{"amd_df", fabric_events(0x1f, 12, {0x7fe, 0xbfe}),
                                    fabric_events(0x1f, 12, {0x7ff, 0xbff})};
    const TrafficEvents umc{"amd_umc", {"event=0x0a,rdwrmask=1"}, {"event=0x0a,rdwrmask=2"}};

    const ClockEvent ubox{"uncore_ubox", "event=0xff"}, cbox{"uncore_cbox", "event=0x00"};
    const ClockEvent cha{"uncore_cha", "event=0x00"}, client_cbox{"uncore_cbox", "event=0xff"};
    const ClockEvent clock_box{"uncore_clock", "event=0xff"};
    const ClockRegisters snb_clock{0xc08, 0xc09}, hsx_clock{0x703, 0x704};
    const UncoreFacts snb{{ubox, cbox}, snb_clock};
    const UncoreFacts ivb{{ubox, cbox}, snb_clock, RegisterValue{0xc00, 1ULL << 29}};
    const UncoreFacts hsx{{ubox, cbox}, hsx_clock, RegisterValue{0x700, 1ULL << 29}, true};
    const auto with_mesh = [&](const MeshFacts& mesh) {
        return UncoreFacts{{ubox, cha}, hsx_clock, RegisterValue{0x700, 1ULL << 61}, true, mesh};
    };
    const UncoreFacts knl = with_mesh({{0x03aa, 0x0caa, 0x03ab, 0x0cab}, cha_bases({{0xe00, 0x0c, 38}})});
    const UncoreFacts skx = with_mesh(
        {{0x03aa, 0x0caa, 0x03ab, 0x0cab}, cha_bases({{0xe00, 0x10, 28}}), false, 28, "0x2014", "0x2083", true});
    const UncoreFacts icx = with_mesh({{0x03b2, 0x0cb2, 0x03b8, 0x0cb8},
                                       cha_bases({{0xe00, 0x0e, 18}, {0xf0a, 0x0e, 16}, {0xb60, 0x0e, 6}}),
                                       true,
                                       40,
                                       "0x3450",
                                       "0x345b"});
    const UncoreFacts spr{
        {{"uncore_cha", "event=0x01"}}, ClockRegisters{0x2fde, 0x2fdf}, RegisterValue{0x2ff0, 0}, true};
    const UncoreFacts gnr{{{"uncore_cha", "event=0x01", 12}}};
    const UncoreFacts old_client{{client_cbox}, ClockRegisters{0x394, 0x395}};
    const UncoreFacts icl_client{{clock_box}, ClockRegisters{0x394, 0x395}};
    const UncoreFacts adl_client{{clock_box}, ClockRegisters{0x2fde, 0x2fdf}};

    // A row without memory or clock events leaves those to the kernel's own description. The first match counts.
    // clang-format off
    return {
        {"Sandy Bridge-EP", intel, 6, {0x2d}, early_server, {snb_imc}, {}, snb, {51, 12, 8}, "Sandy Bridge"},
        {"Ivy Bridge-EP", intel, 6, {0x3e}, early_server, {snb_imc}, {}, ivb, {60, 12, 8}, "Sandy Bridge"},
        {"Haswell-EP", intel, 6, {0x3f}, fixed_dram, {snb_imc}, {}, hsx, {68, 15, 16}, "Haswell"},
        {"Broadwell-EP", intel, 6, {0x4f, 0x56}, fixed_dram, {snb_imc}, {}, hsx, {77, 14, 16}, "Broadwell"},
        {"Knights Landing", intel, 6, {0x57}, fixed_dram, {knl_imc}, mcdram, knl, {115, 8, 32, 490}, "Knights"},
        {"Knights Mill", intel, 6, {0x85}, fixed_dram, {knl_imc}, mcdram, knl, {115, 8, 16, 490}, "Knights"},
        {"Skylake-SP or Cascade Lake", intel, 6, {0x55}, fixed_dram, {snb_imc}, {}, skx, {128, 13, 32}, "Skylake-SP"},
        {"Ice Lake-SP", intel, 6, {0x6a, 0x6c}, fixed_dram, {icx_imc}, {}, icx, {205, 15, 32}, "Sunny Cove"},
        {"Sapphire Rapids", intel, 6, {0x8f}, rapids, {spr_imc}, spr_hbm, spr, {307, 12, 32, 1000}, "Golden Cove"},
        {"Emerald Rapids", intel, 6, {0xcf}, rapids, {spr_imc}, {}, spr, {358, 12, 32}, "Golden Cove"},
        {"Granite Rapids", intel, 6, {0xad, 0xae}, tpmi, {gnr_imc}, {}, gnr, {410, 12, 32}, "Golden Cove"},
        {"Sierra Forest", intel, 6, {0xaf}, tpmi, {gnr_imc}, {}, gnr, {410, 10, 8}, "Crestmont"},

        {"Sandy or Ivy Bridge", intel, 6, {0x2a, 0x3a},
         early_client, {client_imc}, {}, old_client, {26, 18, 8}, "Sandy Bridge"},
        {"Haswell", intel, 6, {0x3c, 0x45, 0x46},
         haswell_client, {client_imc}, {}, old_client, {26, 18, 16}, "Haswell"},
        {"Broadwell", intel, 6, {0x3d, 0x47}, haswell_client, {client_imc}, {}, old_client, {26, 18, 16}, "Broadwell"},
        {"Skylake to Comet Lake", intel, 6, {0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6},
         client, {client_imc}, {}, old_client, {43, 25, 16}, "Skylake"},
        {"Ice or Rocket Lake", intel, 6, {0x7d, 0x7e, 0xa7},
         client, {client_imc}, {}, icl_client, {51, 25, 16}, "Sunny Cove"},
        {"Tiger Lake", intel, 6, {0x8c, 0x8d}, client, {free_imc}, {}, icl_client, {51, 25, 16}, "Sunny Cove"},
        {"Alder or Raptor Lake", intel, 6, {0x97, 0x9a, 0xb7, 0xba, 0xbf},
         client, {free_imc}, {}, adl_client, {77, 30, 16}, "Golden Cove", "Gracemont"},
        {"Alder Lake-N", intel, 6, {0xbe}, client, {free_imc}, {}, adl_client, {38, 15, 8}, "Gracemont"},
        {"Meteor Lake", intel, 6, {0xaa, 0xac, 0xb5}, client, {}, {}, {}, {90, 25, 16}, "Golden Cove", "Crestmont"},
        {"Lunar or Arrow Lake", intel, 6, {0xbd, 0xc5, 0xc6},
         client, {}, {}, {}, {102, 30, 16}, "Lion Cove", "Skymont", "Crestmont"},

        {"Zen 2 (EPYC)", amd, 0x17, {0x31}, package_only, {zen2_fabric}, {}, {}, {205, 22, 16}, "Zen 2"},
        {"Zen 2", amd, 0x17, {ModelRange(0x30, 0xff)}, package_only, {}, {}, {}, {51, 22, 16}, "Zen 2"},
        {"Zen 3 (EPYC)", amd, 0x19, {0x00, 0x01, 0x30}, package_only, {zen2_fabric}, {}, {}, {205, 25, 16}, "Zen 2"},
        {"Zen 3", amd, 0x19, {ModelRange(0x00, 0x0f), ModelRange(0x20, 0x5f)},
         package_only, {}, {}, {}, {51, 25, 16}, "Zen 2"},
        {"Zen 4 (EPYC)", amd, 0x19, {0x11, 0xa0}, package_only, {umc, zen4_fabric}, {}, {}, {461, 30, 16}, "Zen 4"},
        {"Zen 4", amd, 0x19, {ModelRange(0x10, 0xaf)}, package_only, {umc}, {}, {}, {83, 30, 16}, "Zen 4"},
        {"Zen 5", amd, 0x1a, {ModelRange(0x00, 0x2f), ModelRange(0x40, 0x4f), ModelRange(0x60, 0x7f)},
         package_only, {umc}, {}, {}, {576, 35, 32}, "Zen 5"},
    };
    // clang-format on
}

}  // namespace

const std::vector<Processor>& processors() {
    static const std::vector<Processor> table = make_table();
    return table;
}

}  // namespace jobmeter
