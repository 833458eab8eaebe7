// Arm's timer, and the vector lengths that the markers note.
#include <gmock/gmock.h>

#include "agent/marker/read_budget.hpp"
#include "agent/sampling/tick_scale.hpp"
#include "agent/sampling/vector_lengths.hpp"
#include "tests/unit/support/fake_kernel.hpp"

namespace jobmeter {
namespace {

constexpr std::uint32_t timer_rates[] = {25'000'000, 100'000'000, 121'875'000, 1'000'000'000, 1'050'000'000};

TEST(ArmTimer, OfAnyRateTicksAboutAsFastAsATsc) {
    for (const std::uint32_t hz : timer_rates) {
        EXPECT_GT(marker::timer_ticks(hz, hz), 2.1e9);
        EXPECT_LT(marker::timer_ticks(hz, hz), 4.3e9);
    }
}

TEST(ArmTimer, CountsItsRateInASecond) {
    static std::uint64_t count;
    static std::uint32_t hz;
    for (const std::uint32_t rate : timer_rates) {
        FakeKernel kernel(0x411fd401);
        count = std::uint64_t{1} << 50;
        hz = rate;
        TickScale scale(kernel, true, [] { return marker::timer_ticks(count, hz); });
        const Instant first = scale.now();
        kernel.time += 20;  // in which the slowest timer stands still
        EXPECT_EQ(scale.ticks_at(kernel.time), first.ticks);
        kernel.time += second - 20;
        count += rate;
        const marker::Ticks ticks = scale.now().ticks - first.ticks;
        EXPECT_NEAR(static_cast<double>(ticks) * scale.ns_per_tick(), 1e9, 1);
        EXPECT_NEAR(static_cast<double>(scale.ticks_at(kernel.time - second / 2) - first.ticks), ticks / 2.0, 2);
    }
}

TEST(ArmTimer, ReadsThatTakeNoTickCostNothing) {
    const auto budget = std::make_unique<marker::ReadBudget>();
    constexpr marker::Ticks now = 1000;
    budget->start(now, 1);
    for (int call = 0; call < 1000; ++call) {
        ASSERT_TRUE(budget->grants(marker::first_path, now));
        budget->charge(0);
        budget->visited(marker::first_path, 0);
    }
}

TEST(ArmTimer, TheProcessorsOwnClockKeepsUpWithTheKernels) {
    const marker::Ticks before = marker::read_tsc_in_order();
    for (const Nanoseconds end = clock_ns() + millisecond; clock_ns() < end;) continue;
    EXPECT_GT(marker::read_tsc_in_order() - before, 500'000);
}

TEST(VectorLengths, ThatTheMarkersSawReplaceThePlans) {
    const CorePlan plan{.units = {{"none", 0, {{"fixed_flops", "scalable_flops_4"}}}}};
    const auto events = [&](std::uint32_t seen) { return at_vector_lengths(plan, seen).units[0].groups[0]; };
    EXPECT_THAT(events(0), testing::ElementsAre("fixed_flops", "scalable_flops_4"));
    EXPECT_THAT(events(1 << 2), testing::ElementsAre("fixed_flops", "scalable_flops_2"));
    EXPECT_THAT(events(1 << 2 | 1 << 4), testing::ElementsAre("fixed_flops", "scalable_flops_0"));
}

// A rank that ran for 10 s, with 1,000 counts of SVE. Its markers watched 8 s and 900 counts of that.
class WatchedRank : public testing::Test {
protected:
    record::SveSeen seen() const { return sve_seen(plan, core, totals, rank); }

    CorePlan plan{.units = {{"none", 0, {{"cycles"}, {"fixed_flops", "scalable_flops_2"}}}}};
    std::vector<std::uint64_t> core{10 * second, 5 * second, 7, 10 * second, 5 * second, 50, 1000};
    MarkerTotals totals{.vectors = {.lengths = 1 << 2,
                                    .core = {8 * second, 4 * second, 1, 8 * second, 4 * second, 2, 900},
                                    .cpu_ns = 8 * second}};
    message::RankSeen rank{.cpu_time = 10 * second};
};

TEST_F(WatchedRank, HasTheShareOfItsCountThatTheMarkersWatched) {
    EXPECT_DOUBLE_EQ(seen().share, 0.9);
    EXPECT_FALSE(seen().with_others);  // the other two seconds came before or after
    totals = {};
    EXPECT_EQ(seen().share, 0);
}

TEST_F(WatchedRank, TellsOfAProcessThatWorkedBesideTheMarkers) {
    totals.vectors.cpu_ns = 7900 * millisecond;
    EXPECT_FALSE(seen().with_others);
    totals.vectors.cpu_ns = 7 * second;
    EXPECT_TRUE(seen().with_others);
}

TEST_F(WatchedRank, TellsOfBusyThreadsThatNeverMark) {
    totals.worker_cpu_ns = totals.vectors.unmarked_workers_cpu_ns = 6 * second;
    EXPECT_TRUE(seen().with_others);
    totals.vectors.unmarked_workers_cpu_ns = 0;
    rank.usage.busy_threads = 4;
    totals.vectors.marking_workers = 2;
    EXPECT_TRUE(seen().with_others);
    totals.vectors.marking_workers = 3;
    EXPECT_FALSE(seen().with_others);
}

TEST_F(WatchedRank, AddsUpWhatSeveralProcessesWatched) {
    MarkerTotals later = totals;
    later.vectors.core.back() = 50;
    totals.add(later, MarkerTotals::Ran::after);
    totals.add({}, MarkerTotals::Ran::beside);
    EXPECT_DOUBLE_EQ(seen().share, 0.95);
}

}  // namespace
}  // namespace jobmeter
