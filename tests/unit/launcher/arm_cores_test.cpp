#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/prctl.h>

#include "common/hardware/cores.hpp"
#include "common/hardware/processors.hpp"
#include "launcher/rank/core_counters.hpp"
#include "tests/unit/support/fake_kernel.hpp"

namespace jobmeter {
namespace {

constexpr std::uint32_t n1_midr = 0x413fd0c1, v1_midr = 0x411fd401, v2_midr = 0x410fd4f0, a64fx_midr = 0x461f0010,
                        unknown_midr = 0x410fd840;

class ArmKernel : public FakeKernel {
public:
    explicit ArmKernel(std::uint32_t midr, int slots = 8, int sve_bits = 128) : FakeKernel(midr) {
        time_per_look = 100 * microsecond;
        sve = sve_bits ? sve_bits / 8 : -1;
        add_pmu("armv8_pmuv3_0", {{"cpus", "0-3"}, {"caps/slots", fmt::format("{:#010x}", slots)}});
        for (const char* event : {"stall_slot_frontend", "stall_slot_backend", "stall_slot", "op_retired", "op_spec",
                                  "br_mis_pred", "cnt_cycles", "ll_cache_miss_rd"})
            files[event_file(event)] = "event=0";
        // Six counters, and one for cycles.
        share_running = [](const std::vector<Event>& group) { return group.size() <= 7 ? 1.0 : 0.0; };
    }

    static std::string event_file(const char* event) {
        return fmt::format("{}/armv8_pmuv3_0/events/{}", pmu_directory, event);
    }

    void silence(const std::set<std::uint64_t>& configs) {
        count = [=](const Event& event) {
            return event.pmu != "generic" && configs.contains(event.attr.config) ? 0 : 1;
        };
    }

    CorePlan plan() { return open_core_counters(*this).plan; }

    std::vector<std::string> events() {
        std::vector<std::string> all;
        const CorePlan planned = plan();
        for (const auto& group : planned.units.at(0).groups) all.insert(all.end(), group.begin(), group.end());
        return all;
    }

    std::string why_no(std::string_view counter) {
        const CorePlan planned = plan();
        const auto found = std::ranges::find(planned.unavailable, counter, &Missing::counter);
        return found == planned.unavailable.end() ? "" : found->reason;
    }
};

TEST(ArmCores, AreNamedByTheirMidrAndNotAfterAChip) {
    for (const auto& [midr, name] : {std::pair{n1_midr, "Neoverse N1 r3p1"},
                                     {0x410fd4f1, "Neoverse V2 r0p1"},
                                     {0x6d0fd490, "Cobalt 100 r0p0"},
                                     {a64fx_midr, "A64FX r1p0"},
                                     {unknown_midr, "Arm core 0xd84 of implementer 0x41 r0p0"}}) {
        FakeKernel kernel(midr);
        const CpuIdentity cpu = identify_cpu(kernel);
        EXPECT_EQ(cpu.name, name);
        EXPECT_EQ(cpu.vendor, Vendor::arm);
        EXPECT_EQ(cpu.nominal_hz, 1e9);
    }
}

TEST(ArmCores, AreKnownByAnyCpuThatIsOnline) {
    FakeKernel kernel(v2_midr);
    kernel.files.erase("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
    EXPECT_EQ(identify_arm_core(kernel, {0, 1}).value_or(ArmCore{}).row, "Neoverse V2");
    EXPECT_FALSE(identify_arm_core(kernel, {0}));
}

TEST(ArmCores, HaveTheirOwnFormulaAndTheKernelsWidth) {
    const struct {
        std::uint32_t midr;
        int slots;
        const char* method;
    } cases[] = {{v1_midr, 8, "arm_v1"},          {v2_midr, 8, "arm_v2"},         {0x410fd490, 5, "arm_early_n2"},
                 {0x410fd492, 5, "arm_early_n2"}, {0x410fd493, 5, "arm_v2"},      {0x411fd490, 5, "arm_v2"},
                 {0x6d0fd490, 5, "arm_early_n2"}, {unknown_midr, 10, "arm_slots"}};
    for (const auto& [midr, slots, method] : cases) {
        const CorePlan::Unit unit = ArmKernel(midr, slots).plan().units.at(0);
        EXPECT_EQ(unit.method, method) << std::hex << midr;
        EXPECT_EQ(unit.width, slots);
    }
    for (const std::uint32_t midr : {n1_midr, a64fx_midr, 0xc00fac30}) EXPECT_NE(ArmKernel(midr).why_no("topdown"), "");
}

TEST(ArmCores, CountTopDownInOneGroupAndTheRestInASecond) {
    ArmKernel kernel(v2_midr);
    const CorePlan plan = kernel.plan();
    EXPECT_THAT(plan.units.at(0).groups,
                testing::ElementsAre(
                    testing::ElementsAre("cycles", "uops_retired", "uops_issued", "frontend_bound", "backend_bound",
                                         "mispredictions", "instructions"),
                    testing::ElementsAre("cycles", "ref_cycles", "fixed_flops", "scalable_flops_1", "cache_misses")));
    EXPECT_THAT(plan.unavailable, testing::IsEmpty());
    EXPECT_EQ(kernel.configs_of("armv8_pmuv3_0"),
              (std::set<std::uint64_t>{0x10, 0x37, 0x3a, 0x3b, 0x3d, 0x3e, 0x4004, 0x80c0, 0x80c1}));
}

TEST(ArmCores, WithoutSlotsOrWithoutOneEventHaveNoTopDown) {
    ArmKernel without_slots(v2_midr, 0), without_event(v2_midr);
    without_event.files.erase(ArmKernel::event_file("op_spec"));
    for (ArmKernel* kernel : {&without_slots, &without_event}) {
        EXPECT_THAT(kernel->why_no("topdown"), testing::HasSubstr("kernel lists no"));
        EXPECT_EQ(kernel->plan().units.at(0).method, "none");
        EXPECT_EQ(kernel->why_no("flops"), "");
    }
}

TEST(ArmCores, EventsThatOpenButStayZeroAreMissing) {
    for (const auto& [config, counter] : {std::pair{0x3d, "topdown"},
                                          {0x3e, "topdown"},
                                          {0x3a, "topdown"},
                                          {0x80c1, "flops"},
                                          {0x4004, "ref_cycles"}}) {
        ArmKernel kernel(v1_midr);
        kernel.silence({static_cast<std::uint64_t>(config)});
        EXPECT_THAT(kernel.why_no(counter), testing::HasSubstr("stay at zero"));
        EXPECT_EQ(kernel.plan().unavailable.size(), 1);
    }
}

TEST(ArmCores, AProbeWithoutSveOrAMispredictionLosesNothing) {
    ArmKernel kernel(v1_midr);
    kernel.silence({0x10, 0x37, 0x80c0});
    EXPECT_THAT(kernel.plan().unavailable, testing::IsEmpty());
}

TEST(ArmCores, ScalableFlopsAreWorthTheVectorLength) {
    EXPECT_THAT(ArmKernel(v2_midr, 8, 128).events(), testing::Contains("scalable_flops_1"));
    EXPECT_THAT(ArmKernel(v1_midr, 8, 256).events(), testing::Contains("scalable_flops_2"));
    EXPECT_THAT(ArmKernel(a64fx_midr, 0, 512).events(), testing::Contains("scalable_flops_4"));
    EXPECT_THAT(ArmKernel(v1_midr, 8, 0).events(), testing::Contains("scalable_flops_0"));
    EXPECT_THAT(ArmKernel(n1_midr, 0, 0).why_no("flops"), testing::HasSubstr("no event"));
}

TEST(ArmCores, TheVectorLengthIsThatAfterTheExec) {
    ArmKernel kernel(a64fx_midr, 0, 256);
    kernel.files["/proc/sys/abi/sve_default_vector_length"] = "64";
    EXPECT_THAT(kernel.events(), testing::Contains("scalable_flops_4"));
    kernel.sve |= PR_SVE_VL_INHERIT;
    EXPECT_THAT(kernel.events(), testing::Contains("scalable_flops_2"));
}

TEST(ArmCores, AnUnknownOneGetsWhatTheKernelDescribes) {
    ArmKernel kernel(unknown_midr);
    kernel.files.erase(ArmKernel::event_file("cnt_cycles"));
    kernel.files.erase(ArmKernel::event_file("ll_cache_miss_rd"));
    EXPECT_THAT(kernel.events(), testing::ElementsAre("cycles", "uops_retired", "uops_issued", "frontend_bound",
                                                      "backend_bound", "stalled_slots", "instructions"));
    EXPECT_NE(kernel.why_no("flops"), "");
    EXPECT_NE(kernel.why_no("ref_cycles"), "");
    kernel.files["/sys/devices/system/cpu/cpu0/topology/thread_siblings_list"] = "0,2";
    EXPECT_NE(kernel.why_no("topdown"), "");
}

TEST(ArmCores, OfTwoKindsHaveEachTheirOwnRow) {
    ArmKernel kernel(v2_midr);
    kernel.files[fmt::format("{}/armv8_pmuv3_0/cpus", pmu_directory)] = "0-1";
    kernel.add_pmu("armv8_pmuv3_1", {{"cpus", "2-3"}});
    kernel.files["/sys/devices/system/cpu/cpu2/regs/identification/midr_el1"] = fmt::format("{:#018x}", n1_midr);
    EXPECT_EQ(kernel.plan().units.size(), 2);
    EXPECT_THAT(kernel.why_no("flops"), testing::HasSubstr("no event"));
}

}  // namespace
}  // namespace jobmeter
