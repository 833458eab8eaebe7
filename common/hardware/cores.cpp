// Sources: Intel's perfmon event lists and TMA 5.2, and Linux 6.12's tools/perf for AMD and Arm. On x86, config
// is event | umask << 8 | edge << 18 | any << 21 | cmask << 24, and AMD has more event bits at 32.
#include "common/hardware/cores.hpp"

#include <utility>

namespace jobmeter {
namespace {

// The slots that are left for the one share of level 1 that is still 0.
double rest_of(const Slots& s) { return s.all - s.retiring - s.bad_speculation - s.frontend_bound - s.backend_bound; }

// Where nothing ran at all, the quotient does not matter: it is multiplied by zero.
double quotient(double above, double below, double work) { return work == 0 ? 0 * above * below : above / below; }

// Sandy Bridge to Cascade Lake. A thread has the whole width while it is alone on its core, and else half.
Slots by_cycles(const CoreCounts& c) {
    const double alone = c.smt ? quotient(c["one_thread_active"], c["crystal_cycles"], c["cycles"]) : 1;
    const double width = c.width / 2 * (1 + alone);
    const bool of_both = c.has("recovery_cycles_any"), of_own = c.has("recovery_cycles");
    const double recovery = of_both ? c["recovery_cycles_any"] : of_own ? c["recovery_cycles"] : 0;
    Slots s{width * c["cycles"], c["uops_retired"], c["uops_issued"] - c["uops_retired"] + width * recovery,
            c["fetch_bubbles"], 0};
    s.backend_bound = rest_of(s);
    if (!of_both && (!of_own || (alone < 0.9 && c["cycles"] > 0))) s.doubt = Slots::recovery;
    return s;
}

Slots on_knights(const CoreCounts& c) {
    Slots s{c.width * c["cycles"], c["uops_retired"], c.width * c["mispredict_cycles"],
            c.width * c["fetch_stall_cycles"], 0};
    s.backend_bound = rest_of(s);
    return s;
}

// Ice Lake and later. Rounding lets the four counts miss the slots by a little, so each is taken as a part of their
// sum. They miss by more where the kernel dropped a step back, and then nobody knows which of them is too high.
Slots by_fractions(const CoreCounts& c) {
    constexpr double rounding = 0.04;
    const double all_four = c["retiring"] + c["bad_speculation"] + c["frontend_bound"] + c["backend_bound"];
    const double k = quotient(c["slots"], all_four, c["slots"]);
    const double dropped = c.has("uop_dropping") ? c["uop_dropping"] : 0;
    const double cleared = c.has("clears") ? c.width * c["clears"] : 0;
    Slots s{c["slots"], k * c["retiring"], 0, k * c["frontend_bound"] - dropped, k * c["backend_bound"] + cleared};
    s.bad_speculation = rest_of(s);
    s.heavy_operations = k * c["heavy_operations"];
    s.branch_mispredicts = k * c["branch_mispredicts"];
    s.fetch_latency = k * c["fetch_latency"] - dropped;
    s.memory_bound = k * c["memory_bound"];
    if (std::abs(all_four - s.all) > rounding * s.all) s.doubt = Slots::every_share;
    return s;
}

Slots on_atom(const CoreCounts& c) {
    Slots s{c.width * c["cycles"], c["retiring"], 0, c["frontend_bound"], c["backend_bound"]};
    s.bad_speculation = c.has("bad_speculation") ? c["bad_speculation"] : rest_of(s);
    return s;
}

Slots on_zen(const CoreCounts& c) {
    Slots s{c.width * c["cycles"], c["uops_retired"], c["uops_issued"] - c["uops_retired"], c["frontend_bound"],
            c["backend_bound"]};
    s.smt_contention = rest_of(s);
    s.fetch_latency = c.width * c["unfed_cycles"];
    s.memory_bound = s.backend_bound * quotient(c["load_cycles"], c["incomplete_cycles"], s.backend_bound);
    return s;
}

// The slots that did not stall issued an operation. Each misprediction also wastes some cycles that were counted as
// stalls of the front and of the back end. Early N2s count one stall of the front end too many in each cycle.
template <int front_cycles, int back_cycles, int surplus_stalls = 0>
Slots on_arm(const CoreCounts& c) {
    const double all = c.width * c["cycles"];
    const double front = c["frontend_bound"] - surplus_stalls * c["cycles"], back = c["backend_bound"];
    // No code runs without a stall, so such counts are of events that the core or a hypervisor lacks.
    if (all > 0 && c["frontend_bound"] + back == 0) return {};
    const double per_cycle = front_cycles + back_cycles ? c.width * c["mispredictions"] : 0;
    Slots s{all, (all - front - back) * quotient(c["uops_retired"], c["uops_issued"], all), 0,
            front - front_cycles * per_cycle, back - back_cycles * per_cycle};
    s.bad_speculation = rest_of(s);
    // Of an unknown core it is not certain that every stall is of one end or of the other.
    if (c.has("stalled_slots") && std::abs(c["stalled_slots"] - front - back) > 0.04 * all)
        s.doubt = Slots::every_share;
    return s;
}

constexpr TopdownMethod arm_slots{"arm_slots", on_arm<0, 0>}, arm_v1{"arm_v1", on_arm<4, 0>},
    arm_v2{"arm_v2", on_arm<1, 3>}, arm_early_n2{"arm_early_n2", on_arm<1, 3, 1>};
constexpr TopdownMethod intel_cycles{"intel_cycles", by_cycles}, intel_knights{"intel_knights", on_knights},
    intel_slots{"intel_slots", by_fractions, true}, intel_atom{"intel_atom", on_atom}, amd_slots{"amd_slots", on_zen};

// Events that may be counted at different times.
Feature each_of(const char* counter, std::initializer_list<CoreEvent> events) {
    Feature feature{counter};
    for (const CoreEvent& event : events) feature.bundles.push_back({{event}});
    return feature;
}

Feature topdown(std::vector<Bundle> bundles) { return {"topdown", std::move(bundles)}; }
Feature together(std::vector<CoreEvent> events) { return topdown({{std::move(events)}}); }

// The kernel's aliases are right only with SMT off, or for a whole core. With SMT on, the share of the time in which
// the other thread idles says how many of the slots were this one's.
Feature cycle_events(std::uint64_t recovery, bool smt) {
    constexpr std::uint64_t both_threads = 1 << 21;
    const Bundle uops{{{"uops_issued", 0x010e}, {"uops_retired", 0x02c2}}}, bubbles{{{"fetch_bubbles", 0x019c}}};
    const CoreEvent own{"recovery_cycles", recovery}, any{"recovery_cycles_any", recovery | both_threads};
    const Bundle sibling{{{"one_thread_active", 0x023c}, {"crystal_cycles", 0x013c}}};
    if (smt) return topdown({uops, bubbles, {{any}, {own}}, sibling});
    return topdown({uops, bubbles, {{own}}});
}

// An efficient core has the same aliases for other events, but no `slots`.
Feature slot_events(const std::optional<Pmu>& pmu, std::initializer_list<CoreEvent> corrections) {
    if (!pmu || !pmu->alias("slots") || !pmu->alias("topdown-retiring")) {
        return {"topdown",
                {},
                "the kernel lists no top-down events for this core",
                "run on bare metal, with Linux 5.13 or later"};
    }
    std::vector<CoreEvent> events{{"slots", 0x0400},
                                  {"retiring", 0x8000},
                                  {"bad_speculation", 0x8100},
                                  {"frontend_bound", 0x8200},
                                  {"backend_bound", 0x8300}};
    if (pmu->alias("topdown-mem-bound")) {
        events.insert(events.end(), {{"heavy_operations", 0x8400},
                                     {"branch_mispredicts", 0x8500},
                                     {"fetch_latency", 0x8600},
                                     {"memory_bound", 0x8700}});
    }
    events.insert(events.end(), corrections);
    return together(events);
}

constexpr const char *for_good = "none on this processor", *for_now = "try a newer jobmeter";

Feature no_topdown() { return {"topdown", {}, "this processor has no top-down events", for_good}; }
Feature no_flops() { return {"flops", {}, "this core has no event for floating-point operations", for_good}; }
Feature unknown_flops() { return {"flops", {}, "jobmeter knows no floating-point events for this processor", for_now}; }

// The last row is for a core that has none.
std::vector<CoreModel> x86_cores(const std::optional<Pmu>& pmu, bool smt) {
    const Feature unknown_topdown{"topdown", {}, "jobmeter knows no top-down events for this processor", for_now};
    const Feature before_skylake = cycle_events(0x0100030d, smt), skylake = cycle_events(0x010d, smt);
    const Feature knights =
        each_of("topdown", {{"uops_retired", 0x10c2}, {"fetch_stall_cycles", 0x90ca}, {"mispredict_cycles", 0x04ca}});
    const Feature ice_lake = slot_events(pmu, {{"uop_dropping", 0x100d}, {"clears", 0x0104010d}});
    const Feature plain_slots = slot_events(pmu, {});
    const Feature any_slots = plain_slots.bundles.empty() ? unknown_topdown : plain_slots;
    const CoreEvent front{"frontend_bound", 0x71}, back{"backend_bound", 0x74}, wasted{"bad_speculation", 0x73};
    const Feature skymont =
        together({{"retiring", 0x02c2}, {"frontend_bound", 0x019c}, {"backend_bound", 0x02a4}, wasted});
    // Without the event for SMT contention, which would not fit beside the NMI watchdog.
    const Feature zen = topdown({{{{"uops_retired", 0xc1}, {"uops_issued", 0x07aa}}},
                                 {{{"frontend_bound", 0x1000001a0}}},
                                 {{{"backend_bound", 0x100001ea0}}}});
    const auto zen_level2 = [](std::uint64_t width) -> std::vector<Bundle> {
        return {
            {{{"unfed_cycles", 0x1000001a0 | width << 24}, {"incomplete_cycles", 0x02d6}, {"load_cycles", 0xa2d6}}}};
    };
    const std::vector<CoreEvent> zen_clock{{"ref_cycles", 0x100000120}};  // which only recent kernels map
    const std::vector<CoreEvent> clock_registers{{.name = "aperf", .config = 1, .other_pmu = "msr"},
                                                 {.name = "mperf", .config = 2, .other_pmu = "msr"}};

    // Single and double precision together. A fused multiply-add already counts twice.
    const CoreEvent scalar{"flops_1", 0x03c7}, two{"flops_2", 0x04c7}, four{"flops_4", 0x18c7};
    const Feature avx2 = each_of("flops", {scalar, two, four, {"flops_8", 0x20c7}});
    const Feature avx512 = each_of("flops", {scalar, two, four, {"flops_8", 0x60c7}, {"flops_16", 0x80c7}});
    const auto flops = [](std::uint64_t config) { return each_of("flops", {{"flops_1", config}}); };
    const Feature as_issued{
        "flops", {}, "this core counts floating-point operations as issued, several times too many", for_good};
    const Feature widthless{"flops", {}, "this core counts vector instructions without their width", for_good};

    // clang-format off
    return {
        {"Sandy Bridge", 4, intel_cycles,  before_skylake,                                      as_issued},
        {"Haswell",      4, intel_cycles,  before_skylake,                                      no_flops()},
        {"Broadwell",    4, intel_cycles,  before_skylake,                                      avx2},
        {"Skylake",      4, intel_cycles,  skylake,                                             avx2},
        {"Skylake-SP",   4, intel_cycles,  skylake,                                             avx512},
        {"Knights",      2, intel_knights, knights,                                             widthless},
        {"Sunny Cove",   5, intel_slots,   ice_lake,                                            avx512},
        {"Golden Cove",  6, intel_slots,   slot_events(pmu, {{"uop_dropping", 0x10ad}}),        avx512},
        {"Lion Cove",    8, intel_slots,   plain_slots,                                         unknown_flops()},
        {"Gracemont",    5, intel_atom,    together({{"retiring", 0xc2}, front, back}),         no_flops()},
        {"Crestmont",    6, intel_atom,    together({{"retiring", 0x72}, front, back, wasted}), flops(0x03c8)},
        {"Skymont",      8, intel_atom,    skymont,                                             unknown_flops()},
        {other_intel,    0, intel_slots,   any_slots,                                           unknown_flops()},
        {"Zen 2",        0, {},            no_topdown(), flops(0xff03), {},          clock_registers},
        {"Zen 4",        6, amd_slots,     zen,        flops(0x1f03), zen_level2(6), zen_clock},
        {"Zen 5",        8, amd_slots,     zen,        flops(0x0f03), zen_level2(8), zen_clock},
        {"",             0, {},            unknown_topdown, unknown_flops()},
    };
    // clang-format on
}

CoreEvent never_zero(std::string name, std::uint64_t config) {
    return {.name = std::move(name), .config = config, .always_counts = true};
}

// Arm's formulas have the sum of all stalls. Without that, the instructions fit on Neoverse's six counters too.
Feature arm_slot_events(const std::optional<Pmu>& pmu, bool is_known_core) {
    const auto listed = [&](const char* event) { return pmu && pmu->alias(event); };
    const auto needed = {"stall_slot_frontend", "stall_slot_backend", "op_retired", "op_spec",
                         is_known_core ? "br_mis_pred" : "stall_slot"};
    if (!std::ranges::all_of(needed, listed) || pmu->capability("slots") == 0) {
        return {"topdown",
                {},
                "the kernel lists no issue slots or no top-down events for this core",
                "use Linux 5.10 or later, on bare metal or in a virtual machine that has all of the core's events"};
    }
    const CoreEvent front = never_zero("frontend_bound", 0x3e), back = never_zero("backend_bound", 0x3d);
    const Bundle operations{{never_zero("uops_retired", 0x3a), never_zero("uops_issued", 0x3b)}};
    if (is_known_core) return topdown({operations, {{front, back}}, {{{"mispredictions", 0x10}}}});
    return topdown({operations, {{front, back, never_zero("stalled_slots", 0x3f)}}});
}

std::vector<CoreModel> arm_cores(const std::optional<Pmu>& pmu, bool smt, int sve_bits) {
    const Feature known = arm_slot_events(pmu, true);
    const Feature shared_slots{
        "topdown", {}, "jobmeter cannot tell which slots of this core were the thread's", for_now};
    const Feature spoilt{"topdown", {}, "an erratum spoils this core's count of stalls", for_good};
    // The kernel lists neither, so only a probe shows whether they count.
    const CoreEvent scalable{std::string(scalable_flops_prefix) + std::to_string(sve_bits / 128), 0x80c0};
    const Feature flops{"flops", {{{never_zero(std::string(fixed_flops), 0x80c1), scalable}}}};

    // clang-format off
    std::vector<CoreModel> table{
        {"Neoverse N1",       0, {},           no_topdown(), no_flops()},
        {"Neoverse V1",       0, arm_v1,       known,        flops},
        {"early Neoverse N2", 0, arm_early_n2, known,        flops},
        {"Neoverse N2",       0, arm_v2,       known,        flops},
        {"Neoverse V2",       0, arm_v2,       known,        flops},
        {"A64FX",             0, {},           no_topdown(), flops},
        {"AmpereOne",         0, {},           spoilt,       unknown_flops()},
        {other_arm,           0, arm_slots,    smt ? shared_slots : arm_slot_events(pmu, false), unknown_flops()},
    };
    // clang-format on
    // What the kernel describes. Its generic event for cache misses is of the first level.
    const int width = pmu ? pmu->capability("slots") : 0;
    std::vector<CoreEvent> clock;
    std::optional<CoreEvent> misses;
    if (pmu && pmu->alias("cnt_cycles")) clock = {never_zero("ref_cycles", 0x4004)};
    if (pmu && pmu->alias("ll_cache_miss_rd")) misses = {"cache_misses", 0x37};
    for (CoreModel& core : table) {
        core.width = width;
        core.clock = clock;
        core.cache_misses = misses;
    }
    return table;
}

}  // namespace

CoreEvent cycles_event() { return {"cycles", PERF_COUNT_HW_CPU_CYCLES, true}; }

std::optional<unsigned> flops_per_count(std::string_view event) {
    if (event == fixed_flops) return 1;
    for (const std::string_view prefix : {std::string_view{"flops_"}, scalable_flops_prefix}) {
        if (event.starts_with(prefix)) return parse_integer<unsigned>(event.substr(prefix.size()));
    }
    return std::nullopt;
}

std::vector<Feature> CoreModel::features() const {
    Feature reference{"ref_cycles", {{clock}}};
    if (clock.empty())
        reference = {"ref_cycles", {}, "this core has no event that counts at a constant rate", for_good};
    std::vector<Feature> all{topdown, each_of("cycles", {{"instructions", PERF_COUNT_HW_INSTRUCTIONS, true}}),
                             reference, flops};
    if (!level2.empty()) all.push_back({"topdown_level2", level2});
    return all;
}

CoreModel core_model(std::string_view name, const std::optional<Pmu>& pmu, bool smt, int sve_bits) {
    const std::vector<CoreModel> x86 = x86_cores(pmu, smt);
    if (const auto row = std::ranges::find(x86, name, &CoreModel::name); row != x86.end()) return *row;
    const std::vector<CoreModel> arm = arm_cores(pmu, smt, sve_bits);
    const auto row = std::ranges::find(arm, name, &CoreModel::name);
    return row != arm.end() ? *row : x86.back();
}

TopdownMethod topdown_method(std::string_view name) {
    static const std::vector<CoreModel> tables[] = {x86_cores({}, false), arm_cores({}, false, 0)};
    for (const std::vector<CoreModel>& table : tables) {
        const auto found = std::ranges::find(table, name, [](const CoreModel& core) { return core.method.name; });
        if (found != table.end()) return found->method;
    }
    return {};
}

}  // namespace jobmeter
