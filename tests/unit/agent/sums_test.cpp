#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <future>
#include <random>

#include "agent/sampling/record_files.hpp"
#include "tests/unit/support/simulated_agent.hpp"

namespace jobmeter {
namespace {

std::map<size_t, double> seconds_by_column(const std::vector<SplitSums::Part>& parts, double SplitSums::Part::*field) {
    std::map<size_t, double> seconds;
    for (const SplitSums::Part& part : parts) seconds[part.column] = part.*field;
    return seconds;
}

TEST(Occupancy, SharesARanksLongestThreadAmongItsThreads) {
    Occupancy occupancy;
    occupancy.add(8, {1, {.innermost = {{0, 4}, {1, 4}, {1, 4}, {1, 4}}, .longest_thread = 4}, 1, 0, false});
    EXPECT_EQ(seconds_by_column(occupancy.take(), &SplitSums::Part::seconds),
              (std::map<size_t, double>{{outside_column, 4}, {first_region_column, 1}, {first_region_column + 1, 3}}));
}

TEST(Occupancy, TellsGapsBetweenRegionsFromTheTimeAfterThem) {
    Occupancy occupancy;
    occupancy.add(8, {1, {.innermost = {{0, 4}}, .longest_thread = 4}, 1, 3, true});
    EXPECT_EQ(seconds_by_column(occupancy.take(), &SplitSums::Part::seconds),
              (std::map<size_t, double>{{outside_column, 3}, {between_column, 1}, {first_region_column, 4}}));
}

TEST(Occupancy, CountsAsApartOnlyWhatRanksDidNotShare) {
    Occupancy occupancy;
    occupancy.add(8, {0.5, {.innermost = {{0, 8}}, .longest_thread = 8}, 1, 0, true});
    occupancy.add(8, {0.5, {.innermost = {{0, 2}, {1, 6}}, .longest_thread = 8}, 1, 0, true});
    EXPECT_EQ(seconds_by_column(occupancy.take(), &SplitSums::Part::apart),
              (std::map<size_t, double>{{first_region_column, 3}, {first_region_column + 1, 3}}));
}

TEST(SplitSums, KeepEveryCountAndStayBoundedForThousandsOfRegions) {
    std::mt19937 random(10);
    for (const size_t columns : {6, 3000}) {
        SplitSums sums;
        double total = 0, shared = 0;
        for (int sample = 0; sample < 300; ++sample) {
            std::vector<SplitSums::Part> parts;
            for (size_t column = random() % 3; column < columns; column += 1 + random() % (columns / 3 > 50 ? 50 : 2)) {
                parts.push_back({column, 1e-4 * (1 + random() % 9)});
            }
            const double step = random() % 1000;
            sums.add(parts, {&step, 1});
            total += step;
        }
        std::vector<double> rows(columns);
        for (const auto& [low, high, mixed] : sums.pairs()) rows[low] += mixed, rows[high] += mixed;
        for (size_t index = 0; index < sums.columns().size(); ++index) {
            const SplitSums::Column& column = sums.columns()[index];
            shared += column.shares.empty() ? 0 : column.shares[0];
            EXPECT_LE(rows[index] + column.own, column.seconds + 1e-12);
            EXPECT_TRUE(columns > 6 || rows[index] + column.own > column.seconds - 1e-12);
        }
        EXPECT_NEAR(shared, total, 1e-6);
        EXPECT_LE(sums.pairs().size(), SplitSums::max_pairs);
    }
}

TEST(Timeline, KeepsEveryCountInBoundedSteps) {
    std::mt19937 random(11);
    Timeline timeline;
    double total = 0, kept = 0;
    for (Nanoseconds end = 0; end < 1000 * second;) {
        end += 1 + random() % (300 * millisecond);
        const SplitSums::Part part{end < 500 * second ? 2U : 3U, 0.1};
        const double step = random() % 1000;
        timeline.add(end, {&part, 1}, {&step, 1});
        total += step;
    }
    for (const Timeline::Step& step : timeline.steps()) kept += step.counts[0];
    EXPECT_NEAR(kept, total, 1e-6);
    EXPECT_THAT(timeline.steps().size(),
                testing::AllOf(testing::Gt(Timeline::max_steps / 2), testing::Le(Timeline::max_steps)));
    EXPECT_EQ(timeline.steps().front().longest_column(), 2);
    EXPECT_EQ(timeline.steps().back().longest_column(), 3);
}

TEST(Record, OfAWeekWith64RanksAnd50RegionsIsUnder2MB) {
    constexpr Nanoseconds week = 7 * 86400 * second;
    FakeKernel kernel("GenuineIntel", 6, 0x8f);
    kernel.add_power_pmu();
    for (const char* box : {"uncore_imc_0", "uncore_cha_0"}) kernel.add_pmu(box);
    SimulatedAgent agent(kernel);
    // The largest plan: Sapphire Rapids with level 2 and FLOPs. Its counts are those of a busy core.
    const CorePlan plan{.units = {{"intel_slots", 6, {std::vector<std::string>(18, "event")}}}};
    const SharedTables tables;
    tables->path_count.set(50);
    tables->threads[0].pages[0].set(1);
    tables->core_sequence.set(2);
    for (int slot = 1; slot <= 64; ++slot) {
        std::vector<Fd> core, memory;
        while (core.size() < 18) core.push_back(kernel.open_event({}, 0, -1, core.empty() ? -1 : core[0].get()).fd);
        agent.session().handle(message::RankStarted{slot, {"world"}, slot, kernel.time, {0}, true, plan},
                               std::move(core));
        memory.push_back(tables.descriptor());
        agent.session().handle(message::ProcessStarted{slot, slot}, std::move(memory));
        if (slot < 64) continue;
        for (marker::Id region = 0; region < 50; ++region) {
            const marker::Id path = marker::first_path + region;
            tables->name_bytes[region] = static_cast<char>('A' + region);
            tables->names[1 + region].offset.set(region);
            tables->names[1 + region].length.set(20);
            tables->paths[path].name.set(1 + region);
            tables->pages[0].calls[path].set(week / millisecond);
            tables->pages[0].time[path].start(0);
            tables->pages[0].time[path].stop(week / 50);
            tables->core[path].visits.set(week / second);
            for (auto& value : tables->core[path].values) value.set(week / 50 * 18);
        }
    }
    agent.run_for(in_seconds(week), week / 300);
    EXPECT_THAT(agent.record_text().size(), testing::AllOf(testing::Gt(1'000'000), testing::Lt(2'000'000)));
}

TEST(RecordFiles, NeverTouchTheNewestWholeRecord) {
    const Fd good(memfd_create("record", 0));
    std::vector<int> newest;
    std::promise<void> saved[3];
    {
        RecordFiles files({Fd(dup(good.get())), Fd(open("/dev/full", O_WRONLY))}, [&](int file, bool) {
            newest.push_back(file);
            saved[newest.size() - 1].set_value();
        });
        for (int index = 0; index < 3; ++index) {
            files.save("record " + std::to_string(index), false, index == 2);
            saved[index].get_future().wait();
        }
    }
    EXPECT_EQ(newest, (std::vector{0, 0, 0}));
    EXPECT_EQ(Kernel().read_text("/proc/self/fd/" + std::to_string(good.get())), "record 0");
}

}  // namespace
}  // namespace jobmeter
