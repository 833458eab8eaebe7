// Counters that stand still, leap, are shared or block: never a zero and never a spike.
#include <gmock/gmock.h>

#include <future>
#include <random>

#include "agent/sampling/agent.hpp"
#include "agent/sampling/sampler.hpp"
#include "tests/unit/support/simulated_agent.hpp"

namespace jobmeter {
namespace {

class FaultyEnergy : public testing::Test {
protected:
    FaultyEnergy() {
        kernel.registers = {{0x606, [] { return 0xa0e03; }},
                            {0x611, [this] { return static_cast<std::uint64_t>(joules() * (1 << 14)); }}};
    }
    double gap_s(SimulatedAgent& agent) {
        return agent.record()["counters"]["package_energy"]["gap_ns"].get<double>() / 1e9;
    }
    std::string gap_reason(SimulatedAgent& agent) { return agent.record()["counters"]["package_energy"]["gap_reason"]; }

    FakeKernel kernel{"GenuineIntel", 6, 0x55};
    std::function<double()> joules = [this] { return 5000 + 100 * kernel.seconds(); };
};

TEST_F(FaultyEnergy, AResetIsAGapAndNoSpike) {
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    joules = [this] { return 100 * kernel.seconds(); };
    agent.run_for(1);
    EXPECT_NEAR(agent.total("package_energy"), 200, 0.1);
    EXPECT_NEAR(gap_s(agent), 0.01, 1e-9);
    EXPECT_THAT(gap_reason(agent), testing::HasSubstr("leapt"));
}

TEST_F(FaultyEnergy, AStandstillIsAGapFromItsBeginning) {
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    joules = [stuck = joules()] { return stuck; };
    agent.run_for(1);
    EXPECT_NEAR(gap_s(agent), 1, 1e-6);
    EXPECT_NEAR(agent.total("package_energy"), 200, 1);
    EXPECT_EQ(gap_reason(agent), "it stood still");
}

TEST_F(FaultyEnergy, ASuspensionLongerThanAWrapIsAGap) {
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    agent.run_for(4000, 4000 * second);
    EXPECT_NEAR(gap_s(agent), 4000, 1e-6);
    EXPECT_THAT(gap_reason(agent), testing::HasSubstr("wrap"));
}

TEST_F(FaultyEnergy, AReadThatBlocksCostsOnlyItsQuantity) {
    std::promise<void> is_stuck, may_return;
    kernel.registers[0x619] = [&] {
        is_stuck.set_value();
        may_return.get_future().wait();
        return 0;
    };
    const Socket socket = own_socket(kernel);
    SocketCounters counters(kernel, open_socket(kernel, socket), [](Action) { return Refusal(); });
    ReadWatch watch;
    auto first_reader = std::async(std::launch::async, [&] { counters.choose_routes(watch); });
    is_stuck.get_future().wait();
    while (!watch.gives_up()) continue;
    while (!counters.choose_routes(watch)) kernel.time += shortest_interval;
    may_return.set_value();

    EXPECT_THROW(first_reader.get(), ReadWatch::Abandoned);
    ASSERT_EQ(counters.counters().size(), 1);
    EXPECT_EQ(counters.counters()[0].name, "package_energy");
    EXPECT_THAT(counters.unavailable(), Contains(Field(&Missing::reason, testing::HasSubstr("blocked"))));
}

class SharedBoxes : public testing::Test {
protected:
    SharedBoxes() {
        for (const char* box : {"uncore_imc_0", "uncore_imc_1", "uncore_ubox"}) kernel.add_pmu(box);
    }

    FakeKernel kernel{"GenuineIntel", 6, 0x55};
};

TEST_F(SharedBoxes, MultiplexedCountsAreScaledAndSaySo) {
    kernel.share_running = [](const auto&) { return 0.25; };
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    EXPECT_NEAR(agent.total("memory_read"), 2 * 64e9, 1e4);
    EXPECT_NEAR(agent.record()["counters"]["memory_read"]["counted_fraction"].get<double>(), 0.25, 1e-6);
}

TEST_F(SharedBoxes, OneBoxThatNeverRunsIsNoSmallerTotal) {
    kernel.share_running = [](const auto& group) { return group[0].pmu == "uncore_imc_1" ? 0.0 : 1.0; };
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    EXPECT_GT(agent.record()["counters"]["memory_read"]["gap_ns"].get<double>(), 0.85e9);
}

TEST_F(SharedBoxes, AFrozenUncoreIsUnfrozenOrElseMissing) {
    kernel.count = [](const auto&) { return 0; };
    SimulatedAgent agent(kernel);
    agent.run_for(1);
    EXPECT_THAT(agent.requests, testing::ElementsAre(Action::unfreeze));
    EXPECT_THAT(agent.why_missing("memory_write"), testing::HasSubstr("frozen"));
    EXPECT_THAT(agent.why_missing("uncore_clock"), testing::HasSubstr("frozen"));
}

TEST_F(SharedBoxes, AnEventThatNeverHappensIsZeroUnlessTheUncoreIsFrozen) {
    const AgentRequest request{.events = {{"rare", "uncore_imc", "event=0x7f"}}};
    kernel.count = [&](const auto& event) { return event.attr.config == 0x7f ? 0 : kernel.time; };
    EXPECT_EQ(SimulatedAgent(kernel, {}, request).total("event:rare"), 0);
    kernel.count = [](const auto&) { return 0; };
    EXPECT_THAT(SimulatedAgent(kernel, {}, request).why_missing("event:rare"), testing::HasSubstr("frozen"));
}

TEST_F(SharedBoxes, AFreezeDuringTheRunIsAGapInAnEventThatMayRest) {
    SimulatedAgent agent(kernel, {}, {.events = {{"some", "uncore_imc", "event=1"}}});
    agent.run_for(1);
    kernel.count = [frozen = kernel.time - kernel.start_time](const auto&) { return frozen; };
    agent.run_for(2);
    EXPECT_EQ(agent.record()["counters"]["event:some"]["gap_ns"], 2 * second);
}

TEST_F(SharedBoxes, AClockThatWaitsForItsTurnIsNotUnfrozen) {
    kernel.share_running = [](const auto&) { return 0.0; };
    EXPECT_THAT(SimulatedAgent(kernel).requests, testing::IsEmpty());
}

TEST_F(SharedBoxes, AnEventIsSummedOverEveryCounterThatItsPmuHasOnTheSocket) {
    kernel.add_pmu("amd_l3", {{"cpumask", "0,2,8"}});
    SimulatedAgent agent(kernel, {}, {.events = {{"l3", "amd_l3", "event=1"}}});
    agent.run_for(1);
    EXPECT_EQ(agent.total("event:l3"), 2e9);
}

TEST_F(SharedBoxes, ARunningUncoreIsNeverWrittenTo) {
    kernel.registers = {{0x704, [] { return 0; }}};
    EXPECT_THAT(SimulatedAgent(kernel).requests, testing::IsEmpty());
}

TEST_F(SharedBoxes, CountsBeyond2To53AreExactStrings) {
    constexpr std::uint64_t per_step = (std::uint64_t{1} << 62) + 1;
    std::uint64_t steps = 0;
    kernel.count = [&](const auto& event) { return event.pmu == "uncore_imc_0" ? steps * per_step : 0; };
    SimulatedAgent agent(kernel);
    while (++steps <= 5) agent.run_for(0.01);
    EXPECT_EQ(agent.record()["counters"]["memory_read"]["count"], "23058430092136939525");
}

TEST(Stepper, AddsUpToTheTrueCountForAnyWidthAndStart) {
    std::mt19937_64 random(3);
    for (int round = 0; round < 200; ++round) {
        const std::uint64_t range = std::uint64_t{1} << (32 + random() % 17);
        Source source{.meter = &msr_meter, .counters = {"any"}, .mask = range - 1, .range = range};
        source.groups.emplace_back();
        std::uint64_t count = random(), truth = 0, sum = 0;
        Stepper stepper(source, 1, {.plausible_per_s = 1e30}, {0, {count}});
        for (Nanoseconds at = second; at < 50 * second; at += second) {
            const std::uint64_t step = 1 + random() % (range / 2);
            truth += step;
            sum += stepper.advance({at, {count += step}}).counts[0];
        }
        EXPECT_EQ(sum, truth);
    }
}

TEST(Intervals, SamplesComeAtRandomAndSlowDownWhileNothingMovesOrTheyCostMuch) {
    std::minstd_rand random(4);
    std::set<Nanoseconds> busy, quiet;
    for (int round = 0; round < 1000; ++round) {
        busy.insert(sampling_interval(3600 * second, 0, 10 * microsecond, random));
        quiet.insert(sampling_interval(3600 * second, 3600 * second, 0, random));
        EXPECT_GE(sampling_interval(60 * second, 0, 100 * microsecond, random), 20 * millisecond);
        EXPECT_LE(sampling_interval(5 * second, 0, 100 * microsecond, random), 15 * millisecond);
    }
    EXPECT_THAT(*busy.begin(), testing::AllOf(testing::Ge(5 * millisecond), testing::Lt(6 * millisecond)));
    EXPECT_THAT(*busy.rbegin(), testing::AllOf(testing::Gt(14 * millisecond), testing::Le(15 * millisecond)));
    EXPECT_GT(*quiet.begin(), 100 * millisecond);
    EXPECT_LT(*quiet.rbegin(), second);
}

TEST(Intervals, ARecordIsNeverOlderThanATwentiethOfTheRun) {
    std::minstd_rand random(5);
    for (Nanoseconds elapsed = 0; elapsed < 7 * 86400 * second;) {
        const Nanoseconds interval = saving_interval(elapsed, random);
        ASSERT_LE(interval, std::clamp(elapsed / 20, second, 60 * second));
        elapsed += interval;
    }
}

}  // namespace
}  // namespace jobmeter
