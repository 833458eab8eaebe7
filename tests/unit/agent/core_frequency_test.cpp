// The core frequency through cpufreq, also among other jobs and after kills.
#include <random>

#include "tests/unit/agent/controlled_socket.hpp"

namespace jobmeter::controlled {
namespace {

TEST_F(HeldControls, GoingDownTheMinimumIsWrittenFirstAndGoingUpTheMaximum) {
    kernel.add_policy({0, 1, 2, 3}, full_range);
    kernel.policies[0].requested = at_2_ghz;
    const auto job = start(cores_control, {12, 12});
    EXPECT_EQ(limits(0), Khz(1200000, 1200000));
    end(job);
    EXPECT_EQ(limits(0), at_2_ghz);
    EXPECT_THAT(kernel.writes,
                ElementsAre("scaling_min_freq", "scaling_max_freq", "scaling_max_freq", "scaling_min_freq"));
}

TEST_F(HeldControls, ALimitThatHasNotTakenEffectYetIsNeverSavedAsTheOriginal) {
    add_policies();
    kernel.delay = 300 * millisecond;
    end(start(cores_control, {20, 20}));
    end(start(cores_control, {15, 15}));
    EXPECT_EQ(kernel.policies[3].requested, full_range);

    kernel.policies[0] = {{1000000, 1800000}, full_range, kernel.time + 2 * millisecond};
    end(start(cores_control, {15, 15}));
    EXPECT_EQ(limits(0), Khz(1000000, 1800000));
}

TEST_F(HeldControls, AllLimitsAreWrittenBackBeforeTheFirstWait) {
    add_policies();
    const auto job = start(cores_control, {20, 20});
    const Nanoseconds ended_at = kernel.time;
    end(job);
    for (const auto& [cpu, policy] : kernel.policies) {
        EXPECT_EQ(policy.applies_at, ended_at + kernel.delay);
        EXPECT_EQ(limits(cpu), full_range);
    }
}

TEST_F(HeldControls, AnOfflineCpuIsNamedAndIsRestoredOnceItIsBack) {
    add_policies();
    start(cores_control, {20, 20});
    const auto files = kernel.files;
    kernel.files["/sys/devices/system/cpu/online"] = "0,2-3";
    kernel.files.erase(ControlledSocket::policy_file(1, "affected_cpus"));
    run_epilog();
    EXPECT_THAT((std::array{limits(0), limits(1), limits(2)}), ElementsAre(full_range, at_2_ghz, full_range));
    const Refusal why = Actions(kernel, socket, {.restores_all_cpus = true}, folder).writer().obstacle_to("policy1");
    EXPECT_EQ(why.value_or(Obstacle{}).reason, "CPU 1 is offline");
    kernel.files = files;
    run_epilog();
    EXPECT_EQ(limits(1), full_range);
}

TEST_F(HeldOnAmd, ASecondLaunchDoesNotTakeTheFirstsFrequencyForTheSitesLimit) {
    add_policies({1500000, 2500000}, "2500000 2200000 1500000");
    const auto first = start(cores_control, {20, 20});
    kernel.files[ControlledSocket::policy_file(0, "scaling_setspeed")] = "1500000";
    EXPECT_EQ(why_refused(cores_control, {20, 20}), "");
    EXPECT_EQ(limits(0), Khz(1500000, 1500000));
}

TEST_F(HeldControls, ALimitThatNeverShowsDelaysTheJobOnlyOnce) {
    add_policies();
    kernel.delay = 1000 * second;
    end(start(cores_control, {20, 20}));
    EXPECT_LT(kernel.seconds(), 1.1);
    EXPECT_EQ(kernel.policies[3].requested, full_range);
}

TEST_F(HeldOnAmd, ARequestGoesDownToAFrequencyOfTheTable) {
    add_policies({1500000, 2500000}, "2500000 2200000 1500000 ");
    for (const auto& [asked, set] : {std::pair<StepRange, Khz>{{20, 20}, {1500000, 1500000}},
                                     {{22, 22}, {2200000, 2200000}},
                                     {{16, 25}, {2200000, 2500000}}}) {
        const auto job = start(cores_control, asked);
        EXPECT_EQ(limits(2), set);
        end(job);
    }
}

TEST_F(HeldControls, TheFrequencyThatStandsForTurboIsRestoredExactly) {
    add_policies({1200000, 2401000}, "2401000 2400000 1200000");
    const auto job = start(cores_control, {24, 24});
    EXPECT_EQ(limits(0), Khz(2400000, 2400000));
    end(job);
    EXPECT_EQ(limits(0), Khz(1200000, 2401000));
}

TEST_F(HeldControls, TheBatchSystemsLimitIsTheCeilingAndTheValueRestored) {
    add_policies();
    kernel.policies[2].requested = {1800000, 1800000};
    EXPECT_THAT(why_refused(cores_control, {20, 20}), HasSubstr("limited to 1.8 GHz before the job"));
    EXPECT_THAT(kernel.writes, IsEmpty());
    EXPECT_EQ(why_refused(cores_control, {12, 12}), "");
    EXPECT_EQ(limits(2), Khz(1800000, 1800000));

    kernel.files[ControlledSocket::policy_file(0, "scaling_setspeed")] = "1400000";
    EXPECT_THAT(why_refused(cores_control, {15, 15}), HasSubstr("limited to 1.4 GHz"));
}

TEST_F(HeldControls, AFrequencyOutsideTheHardwaresRangeIsRefused) {
    add_policies();
    for (const StepRange asked : {StepRange{9, 20}, {38, 38}})
        EXPECT_EQ(why_refused(cores_control, asked), "these cores run only from 1 to 3.7 GHz");
}

TEST_F(HeldControls, ALimitThatItsOwnerLiftedAfterAKillIsNotLoweredAgain) {
    add_policies();
    kernel.add_power_limit(180);
    kernel.policies[0].requested = {1800000, 1800000};
    start(cores_control, {12, 12});
    start(cap_control, {100, 100}, {1});
    kernel.policies[0].requested = full_range;
    kernel.microwatts = 200000000;
    run_epilog();
    EXPECT_EQ(limits(0), full_range);
    EXPECT_EQ(kernel.microwatts, 200000000U);
    EXPECT_THAT(SavedFolder(kernel, folder).changes(), IsEmpty());
}

TEST_F(HeldControls, ACoreWhoseOtherThreadIsAnotherJobsIsLeftAlone) {
    add_policies();
    for (int cpu = 0; cpu < 4; ++cpu)
        kernel.files[fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)] =
            cpu % 2 ? "1,3" : "0,2";
    EXPECT_THAT(why_refused(cores_control, {20, 20}, {0, 1}), HasSubstr("no core of socket 0"));
    EXPECT_THAT(kernel.writes, IsEmpty());
    const auto job = start(cores_control, {20, 20}, {0, 1, 2});
    EXPECT_THAT((std::array{limits(0), limits(1), limits(2), limits(3)}),
                ElementsAre(at_2_ghz, full_range, at_2_ghz, full_range));
}

TEST_F(HeldControls, APolicyThatSpansAnotherJobsCpusIsLeftAlone) {
    kernel.add_policy({0, 1}, full_range);
    kernel.add_policy({2, 3}, full_range);
    EXPECT_THAT(why_refused(cores_control, {20, 20}, {1, 2}), HasSubstr("no core of socket 0"));
    const auto job = start(cores_control, {20, 20}, {1, 2, 3});
    EXPECT_EQ(limits(0), full_range);
    EXPECT_EQ(limits(2), at_2_ghz);
}

TEST_F(HeldControls, AKilledJobsCoresAreRestoredByTheEpilogAndNotByItsNeighbour) {
    add_policies();
    start(cores_control, {20, 20}, {0, 1});
    end(start(cores_control, {15, 15}, {2, 3}));
    EXPECT_EQ(limits(0), at_2_ghz);
    run_epilog();
    EXPECT_EQ(limits(0), full_range);
}

TEST_F(HeldControls, WhateverJobsStartEndAndAreKilledEachRunsAtItsOwnFrequencyAndAllIsRestored) {
    add_policies();
    struct Running {
        std::unique_ptr<Actions> job;
        CpuSet cpus;
        std::uint64_t khz;
    };
    std::vector<Running> running;
    std::minstd_rand random(16);
    int held = 0, turned_away = 0;
    for (int turn = 0; turn < 150; ++turn) {
        if (running.empty() || random() % 2) {
            const CpuSet cpus{static_cast<int>(random() % 4), static_cast<int>(random() % 4)};
            const unsigned steps = 15 + 5 * (random() % 3);
            const bool clashes = std::ranges::any_of(running, [&](const Running& other) {
                return !intersection(cpus, other.cpus).empty() && other.khz != steps * 100000;
            });
            auto job = start(cores_control, {steps, steps}, cpus);
            ASSERT_EQ(!refused.reason.empty(), clashes) << refused.reason;
            ++(clashes ? turned_away : held);
            if (clashes) end(job);
            if (!clashes) running.push_back({std::move(job), cpus, steps * 100000});
        } else {
            const auto victim = running.begin() + random() % running.size();
            if (random() % 2) end(victim->job);
            running.erase(victim);
        }
        for (const Running& other : running) {
            for (const int cpu : other.cpus) ASSERT_EQ(limits(cpu), Khz(other.khz, other.khz));
        }
    }
    running.clear();
    run_epilog();
    for (int cpu = 0; cpu < 4; ++cpu) EXPECT_EQ(limits(cpu), full_range);
    EXPECT_GT(std::min(held, turned_away), 10);
}

}  // namespace
}  // namespace jobmeter::controlled
