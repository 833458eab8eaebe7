#include "launcher/rank/core_counters.hpp"

#include <gmock/gmock.h>

#include <algorithm>

#include "common/hardware/cores.hpp"
#include "common/hardware/processors.hpp"
#include "tests/unit/support/fake_kernel.hpp"

namespace jobmeter {
namespace {

using Groups = std::vector<std::vector<std::string>>;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class CoreKernel : public FakeKernel {
public:
    CoreKernel(int family, int model, const char* pmu = "cpu")
        : FakeKernel(family == 6 ? "GenuineIntel" : "AuthenticAMD", family, model) {
        time_per_look = 100 * microsecond;
        add_pmu(pmu, {{"events/slots", "event=0"}, {"events/topdown-retiring", "event=0"}, {"cpus", "0-1"}});
    }

    void enable_smt() { files["/sys/devices/system/cpu/cpu0/topology/thread_siblings_list"] = "0,2"; }

    // With the NMI watchdog on the fixed counter for cycles. A group that is too large opens, and never runs.
    void have_general_counters(int counters) {
        share_running = [counters](const std::vector<Event>& group) {
            const auto needs_one = [](const Event& event) {
                return event.pmu != "generic" || event.attr.config == PERF_COUNT_HW_CPU_CYCLES ||
                       event.attr.config == PERF_COUNT_HW_CACHE_MISSES;
            };
            return std::count_if(group.begin(), group.end(), needs_one) <= counters ? 1.0 : 0.0;
        };
    }
};

std::string reason_for(const CorePlan& plan, const std::string& counter) {
    for (const Missing& missing : plan.unavailable) {
        if (missing.counter == counter) return missing.reason + " / " + missing.remedy;
    }
    return "";
}

TEST(CoreCounters, OfIceLakeAreOneGroupLedBySlotsWithItsOwnCorrections) {
    CoreKernel kernel(6, 0x6a);
    const CoreCounters counters = open_core_counters(kernel);
    ASSERT_EQ(counters.plan.group_sizes(), std::vector<size_t>{counters.fds.size()});
    EXPECT_EQ(counters.plan.units[0].groups[0][0], "slots");
    EXPECT_THAT(kernel.configs_of("cpu"),
                AllOf(testing::IsSupersetOf({0x100d, 0x0104010d}), Not(testing::Contains(0x10ad))));
    EXPECT_THAT(counters.plan.unavailable, testing::IsEmpty());
    EXPECT_EQ(counters.plan.nominal_hz, 2e9);
}

TEST(CoreCounters, ThatAreMissingSayWhyByType) {
    const auto all_for = [](Cause cause) {
        return AllOf(Not(testing::IsEmpty()), testing::Each(testing::Field(&Missing::cause, cause)));
    };
    CoreKernel kernel(6, 0x3f);  // which has no event for FLOPs
    EXPECT_THAT(open_core_counters(kernel).plan.unavailable, all_for(Cause::unsupported));
    kernel.have_general_counters(0);
    EXPECT_THAT(open_core_counters(kernel).plan.unavailable, all_for(Cause::stalled));
    kernel.refusal = [](const auto&) { return EACCES; };
    EXPECT_THAT(open_core_counters(kernel).plan.unavailable, all_for(Cause::denied));
}

TEST(CoreCounters, StartAtExecAreInheritedAndAreNeverPinned) {
    CoreKernel kernel(6, 0x6a);
    const size_t count = open_core_counters(kernel).fds.size();
    for (size_t index = 0; index < count; ++index) {
        const perf_event_attr& attr = kernel.opened[kernel.opened.size() - count + index].attr;
        EXPECT_TRUE(attr.inherit && attr.exclude_kernel && !attr.pinned);
        EXPECT_EQ(attr.enable_on_exec, index == 0);
    }
}

TEST(CoreCounters, AreSplitIntoGroupsThatRunBesideTheWatchdog) {
    CoreKernel kernel(6, 0x3f);
    kernel.enable_smt();
    kernel.have_general_counters(4);
    EXPECT_EQ(open_core_counters(kernel).plan.units[0].groups,
              (Groups{{"cycles", "uops_issued", "uops_retired", "fetch_bubbles", "instructions", "ref_cycles"},
                      {"cycles", "recovery_cycles_any", "one_thread_active", "crystal_cycles"}}));
}

TEST(CoreCounters, TakeOneThreadsRecoveryWhereBothNeedAPrivilege) {
    CoreKernel kernel(6, 0x55);
    kernel.enable_smt();
    kernel.refusal = [](const auto& event) { return event.attr.config & 1 << 21 ? EACCES : 0; };
    const CorePlan plan = open_core_counters(kernel).plan;
    EXPECT_THAT(plan.units[0].groups[0], testing::Contains("recovery_cycles"));
    EXPECT_EQ(reason_for(plan, "topdown"), "");
}

TEST(CoreCounters, ThatOpenButNeverRunOrCountAreMissing) {
    CoreKernel kernel(6, 0x6a);
    kernel.share_running = [](const auto& group) { return group[0].attr.config == 0x400 ? 0.0 : 1.0; };
    const CorePlan without_slots = open_core_counters(kernel).plan;
    EXPECT_THAT(reason_for(without_slots, "topdown"), HasSubstr("never run"));
    EXPECT_EQ(without_slots.units[0].method, "none");
    EXPECT_EQ(reason_for(without_slots, "flops"), "");

    kernel.count = [](const auto&) { return 0; };
    EXPECT_THAT(open_core_counters(kernel).fds, testing::IsEmpty());
}

TEST(CoreCounters, ThatAreDeniedNameTheSetting) {
    CoreKernel kernel(6, 0x6a);
    kernel.files["/proc/sys/kernel/perf_event_paranoid"] = "3";
    kernel.refusal = [](const auto&) { return EACCES; };
    EXPECT_THAT(reason_for(open_core_counters(kernel).plan, "topdown"),
                AllOf(HasSubstr("is 3"), HasSubstr("paranoid=2")));
}

TEST(CoreCounters, OfAHybridPartAreOneGroupForEachKindOfCore) {
    CoreKernel kernel(6, 0x97, "cpu_core");
    kernel.add_pmu("cpu_atom", {{"cpus", "2-3"}, {"events/topdown-retiring", "event=0xc2"}});
    const CorePlan plan = open_core_counters(kernel).plan;
    ASSERT_EQ(plan.units.size(), 2);
    EXPECT_EQ(plan.group_sizes().size(), 2);
    EXPECT_EQ(std::pair(plan.units[0].method, plan.units[0].width), std::pair(std::string("intel_atom"), 5));
    EXPECT_EQ(std::pair(plan.units[1].method, plan.units[1].width), std::pair(std::string("intel_slots"), 6));
    EXPECT_EQ(kernel.configs_of("cpu_atom"), (std::set<std::uint64_t>{0x71, 0x74, 0xc2}));
    EXPECT_THAT(kernel.configs_of("generic"), testing::IsSupersetOf({4L << 32, 11L << 32}));
    EXPECT_NE(reason_for(plan, "flops"), "");
}

TEST(CoreCounters, HaveEachDesignsMethodWidthAndEvents) {
    const struct {
        int family, model;
        const char* method;
        int width;
        std::uint64_t telling_event;
        bool has_flops;
    } cases[] = {{6, 0x3e, "intel_cycles", 4, 0x0100030d, false}, {6, 0x4f, "intel_cycles", 4, 0x20c7, true},
                 {6, 0x9e, "intel_cycles", 4, 0x010d, true},      {6, 0x55, "intel_cycles", 4, 0x60c7, true},
                 {6, 0x85, "intel_knights", 2, 0x90ca, false},    {6, 0xcf, "intel_slots", 6, 0x10ad, true},
                 {6, 0xaf, "intel_atom", 6, 0x72, true},          {6, 0xbe, "intel_atom", 5, 0xc2, false},
                 {6, 0xc6, "intel_slots", 8, 0x8300, false},      {6, 0xff, "intel_slots", 0, 0x400, false},
                 {0x17, 0x31, "none", 0, 0xff03, true},           {0x19, 0x11, "amd_slots", 6, 0x1000001a0, true},
                 {0x1a, 0x02, "amd_slots", 8, 0x0f03, true}};
    for (const auto& expected : cases) {
        SCOPED_TRACE(expected.model);
        CoreKernel kernel(expected.family, expected.model);
        const CorePlan plan = open_core_counters(kernel).plan;
        EXPECT_EQ(plan.units[0].method, expected.method);
        EXPECT_EQ(plan.units[0].width, expected.width);
        EXPECT_THAT(kernel.configs_of("cpu"), testing::Contains(expected.telling_event));
        EXPECT_EQ(reason_for(plan, "flops").empty(), expected.has_flops);
    }
}

TEST(CoreCounters, OfZen3HaveAperfAndMperfWhereTheUserMayCountInTheKernel) {
    CoreKernel kernel(0x19, 0x01);
    kernel.add_pmu("msr");
    EXPECT_THAT(open_core_counters(kernel).plan.units[0].groups[0], testing::IsSupersetOf({"aperf", "mperf"}));
    EXPECT_EQ(kernel.configs_of("msr"), (std::set<std::uint64_t>{1, 2}));
    kernel.refusal = [](const auto& event) { return event.attr.exclude_kernel ? 0 : EACCES; };
    const CorePlan plan = open_core_counters(kernel).plan;
    EXPECT_THAT(reason_for(plan, "ref_cycles"), HasSubstr("APERF"));
    EXPECT_EQ(reason_for(plan, "flops"), "");
}

TEST(CoreCounters, EveryCoreThatAProcessorNamesHasARow) {
    for (const Processor& processor : processors()) {
        EXPECT_NE(processor.core, "") << processor.name;
        for (const std::string_view core : {processor.core, processor.efficient_core, processor.low_power_core}) {
            EXPECT_EQ(core_model(core).name, core) << processor.name;
        }
    }
}

TEST(CoreCounters, OfAnUnknownAmdCoreAreOnlyTheKernelsGenericOnes) {
    CoreKernel kernel(0x1b, 0);
    EXPECT_EQ(open_core_counters(kernel).plan.units[0].groups,
              (Groups{{"cycles", "instructions", "ref_cycles", "cache_misses"}}));
}

TEST(CoreCounters, TakeTurnsForCacheMissesOnlyInALargeLaunch) {
    CoreKernel kernel(6, 0x3f);
    kernel.share_running = [](const auto& group) { return group.size() <= 7 ? 1.0 : 0.0; };
    const auto groups = [&](int ranks) { return open_core_counters(kernel, {}, ranks).plan.units[0].groups; };
    ASSERT_EQ(groups(8).size(), 1);
    EXPECT_THAT(groups(8)[0], Not(testing::Contains("cache_misses")));
    EXPECT_EQ(groups(16), (Groups{groups(8)[0], {"cycles", "cache_misses"}}));
}

}  // namespace
}  // namespace jobmeter
