// Sources: Intel's perfmon event lists and TMA 5.2, and Linux 6.12's tools/perf for AMD. On x86, config is
// event | umask << 8 | edge << 18 | any << 21 | cmask << 24, and AMD has more event bits at 32.
#include "common/hardware/core_events.hpp"

namespace jobmeter {
namespace {

constexpr std::uint64_t both_threads = 1 << 21;

struct TopDown {
    std::string method = "none";
    int width = 0;
    std::vector<Bundle> bundles;
    std::string reason = "this processor has no top-down events", remedy = "none on this processor";
};

// The kernel's aliases are right only with SMT off, or for a whole core. With SMT on, the share of the time in which
// the other thread idles says how many of the slots were this one's.
TopDown from_cycles(std::uint64_t recovery, bool smt) {
    TopDown topdown{
        "intel_cycles", 4, {{{{"uops_issued", 0x010e}, {"uops_retired", 0x02c2}}}, {{{"fetch_bubbles", 0x019c}}}}};
    if (smt) {
        topdown.bundles.push_back(
            {{{"recovery_cycles_any", recovery | both_threads}}, {{"recovery_cycles", recovery}}});
        topdown.bundles.push_back({{{"one_thread_active", 0x023c}, {"crystal_cycles", 0x013c}}});
    } else {
        topdown.bundles.push_back({{{"recovery_cycles", recovery}}});
    }
    return topdown;
}

TopDown from_slots(const std::optional<Pmu>& pmu, int width, const std::vector<CoreEvent>& corrections) {
    if (!pmu || !pmu->alias("slots") || !pmu->alias("topdown-retiring")) {
        return {.reason = "the kernel lists no top-down events for this core",
                .remedy = "run on bare metal, with Linux 5.13 or later"};
    }
    Bundle all{{{"slots", 0x0400},
                {"retiring", 0x8000},
                {"bad_speculation", 0x8100},
                {"frontend_bound", 0x8200},
                {"backend_bound", 0x8300}}};
    if (pmu->alias("topdown-mem-bound")) {
        all.events.insert(all.events.end(), {{"heavy_operations", 0x8400},
                                             {"branch_mispredicts", 0x8500},
                                             {"fetch_latency", 0x8600},
                                             {"memory_bound", 0x8700}});
    }
    all.events.insert(all.events.end(), corrections.begin(), corrections.end());
    return {"intel_slots", width, {all}};
}

TopDown on_atom(int width, std::vector<CoreEvent> events) { return {"intel_atom", width, {{std::move(events)}}}; }

// Without the event for SMT contention, which would not fit beside the NMI watchdog.
TopDown on_zen(int width) {
    return {"amd_slots",
            width,
            {{{{"uops_retired", 0xc1}, {"uops_issued", 0x07aa}}},
             {{{"frontend_bound", 0x1000001a0}}},
             {{{"backend_bound", 0x100001ea0}}}}};
}

TopDown topdown_for(CoreDesign design, Vendor vendor, const std::optional<Pmu>& pmu, bool smt) {
    using enum CoreDesign;
    switch (design) {
    case sandy_bridge:
    case haswell:
    case broadwell: return from_cycles(0x0100030d, smt);
    case skylake:
    case skylake_avx512: return from_cycles(0x010d, smt);
    case knights:
        return {"intel_knights",
                2,
                {{{{"uops_retired", 0x10c2}}}, {{{"fetch_stall_cycles", 0x90ca}}}, {{{"mispredict_cycles", 0x04ca}}}}};
    case ice_lake: return from_slots(pmu, 5, {{"uop_dropping", 0x100d}, {"clears", 0x0104010d}});
    case golden_cove: return from_slots(pmu, 6, {{"uop_dropping", 0x10ad}});
    case lion_cove: return from_slots(pmu, 8, {});
    case gracemont: return on_atom(5, {{"retiring", 0xc2}, {"frontend_bound", 0x71}, {"backend_bound", 0x74}});
    case crestmont:
        return on_atom(
            6, {{"retiring", 0x72}, {"frontend_bound", 0x71}, {"backend_bound", 0x74}, {"bad_speculation", 0x73}});
    case skymont:
        return on_atom(
            8,
            {{"retiring", 0x02c2}, {"frontend_bound", 0x019c}, {"backend_bound", 0x02a4}, {"bad_speculation", 0x73}});
    case zen2: return {};
    case zen4: return on_zen(6);
    case zen5: return on_zen(8);
    case unknown: break;
    }
    // Slots need no width. The same aliases on an efficient core do, and come without `slots`.
    if (vendor == Vendor::intel && pmu && pmu->alias("slots")) return from_slots(pmu, 0, {});
    return {.reason = "jobmeter knows no top-down events for this processor", .remedy = "try a newer jobmeter"};
}

// Single and double precision together. A fused multiply-add already counts twice.
Feature flops_for(CoreDesign design) {
    const auto counted_by = [](std::initializer_list<CoreEvent> events) {
        Feature feature{"flops"};
        for (const CoreEvent& event : events) feature.bundles.push_back({{event}});
        return feature;
    };
    const auto none = [](const char* reason) { return Feature{"flops", {}, reason, "none on this processor"}; };
    const CoreEvent scalar{"flops_1", 0x03c7}, two{"flops_2", 0x04c7}, four{"flops_4", 0x18c7};
    using enum CoreDesign;
    switch (design) {
    case sandy_bridge: return none("this core counts floating-point operations as issued, several times too many");
    case knights: return none("this core counts vector instructions without their width");
    case broadwell:
    case skylake: return counted_by({scalar, two, four, {"flops_8", 0x20c7}});
    case skylake_avx512:
    case ice_lake:
    case golden_cove: return counted_by({scalar, two, four, {"flops_8", 0x60c7}, {"flops_16", 0x80c7}});
    case crestmont: return counted_by({{"flops_1", 0x03c8}});
    case zen2: return counted_by({{"flops_1", 0xff03}});
    case zen4: return counted_by({{"flops_1", 0x1f03}});
    case zen5: return counted_by({{"flops_1", 0x0f03}});
    case haswell:
    case gracemont: return none("this core has no event for floating-point operations");
    case lion_cove:
    case skymont:
    case unknown: break;
    }
    return {"flops", {}, "jobmeter knows no floating-point events for this processor", "try a newer jobmeter"};
}

}  // namespace

CoreEvent cycles_event() { return {"cycles", PERF_COUNT_HW_CPU_CYCLES, true}; }

CoreRecipe recipe_for(CoreDesign design, Vendor vendor, const std::optional<Pmu>& pmu, bool smt) {
    TopDown topdown = topdown_for(design, vendor, pmu, smt);
    return {topdown.method,
            topdown.width,
            {{"topdown", std::move(topdown.bundles), topdown.reason, topdown.remedy},
             {"cycles", {{{{"instructions", PERF_COUNT_HW_INSTRUCTIONS, true}}}}},
             {"ref_cycles", {{{{"ref_cycles", PERF_COUNT_HW_REF_CPU_CYCLES, true}}}}},
             flops_for(design)}};
}

}  // namespace jobmeter
