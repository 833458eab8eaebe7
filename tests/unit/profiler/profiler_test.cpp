#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <fstream>
#include <random>

#include "agent/profiler/address_spaces.hpp"
#include "agent/profiler/open_paths.hpp"
#include "agent/profiler/rank_samples.hpp"
#include "agent/sampling/function_sums.hpp"
#include "tests/unit/support/simulated_agent.hpp"
#include "tests/unit/support/temporary_folder.hpp"

namespace jobmeter {
namespace {

TEST(RankSamples, ShareEachInstantAmongTheThreadsHoweverTheRoundsFall) {
    std::mt19937 random(1);
    for (int threads = 1; threads <= 5; ++threads) {
        RankSamples rank;
        std::vector<FunctionSample> taken;
        constexpr int periods = 200;
        for (int step = 0; step < periods * threads; ++step) {
            const Nanoseconds at = second + step * sample_period / threads;
            rank.add({.at = at}, step % threads, step % threads);
            if (random() % 16 == 0) rank.take(at - RankSamples::delay, taken);
        }
        rank.take(10 * second, taken);
        ASSERT_EQ(taken.size(), periods * threads);
        for (const FunctionSample& sample : std::span{taken}.subspan(threads, (periods - 2) * threads))
            EXPECT_NEAR(sample.part, 1.0 / threads, 1e-4);
        EXPECT_TRUE(rank.is_empty());
    }
}

TEST(RankSamples, LoseNoTimeWhereThreadsTakeTurnsOnACpuOrOneThreadMoves) {
    std::mt19937 random(1);
    for (const bool moves : {false, true}) {
        RankSamples rank;
        Nanoseconds ran[4]{};  // each thread has a clock of its own on each CPU
        constexpr Nanoseconds step = 100 * microsecond, length = 4 * second;
        int turn = 0;
        for (Nanoseconds at = 0; at < length; at += step) {
            if (at % (3 * millisecond) == 0) turn = static_cast<int>(random() % 4);
            if ((ran[turn] += step) % sample_period < step) rank.add({.at = at}, moves ? 0 : turn, moves ? turn : 0);
        }
        std::vector<FunctionSample> taken;
        rank.take(2 * length, taken);
        double periods = 0;
        for (const FunctionSample& sample : taken) periods += sample.part;
        EXPECT_NEAR(periods, static_cast<double>(length) / sample_period, 4) << moves;
    }
}

TEST(RankSamples, MarkAStayThatOnlyOneSampleHit) {
    RankSamples rank;
    Nanoseconds at = 0;
    for (const std::uint32_t function : {1, 1, 2, 1, 1}) rank.add({.at = at += sample_period, .function = function}, 7);
    std::vector<FunctionSample> taken;
    rank.take(second, taken);
    std::vector<int> flags;
    std::ranges::transform(taken, std::back_inserter(flags), &FunctionSample::flags);
    using enum FunctionSample::Flag;
    EXPECT_EQ(flags, (std::vector<int>{is_entry, 0, is_entry | is_brief, is_entry | follows_brief, 0}));
}

TEST(ThreadEnds, CountAsMissedSamplesOnlyWhereThreadsAreManyAndShort) {
    EXPECT_EQ((ThreadEnds{.threads = 160, .samples = 160}.missed_samples()), 80U);
    EXPECT_EQ((ThreadEnds{.threads = 160, .samples = 16'000}.missed_samples()), 0U);
    EXPECT_EQ((ThreadEnds{.threads = 4, .samples = 4}.missed_samples()), 0U);
}

TEST(SamplePackets, CarryAnyNumberOfSamplesAndRefuseDamage) {
    std::mt19937 random(1);
    std::vector<FunctionName> names;
    while (names.size() < 500)
        names.push_back({std::to_string(names.size()) + std::string(random() % 290, 'f'), "lib"});
    std::vector<FunctionSample> samples(5000);
    for (FunctionSample& sample : samples) sample.function = sample.path = random() % names.size();
    size_t arrived = 0;
    for (const std::string& bytes : encode_packets({.complete_until = 7}, names, samples)) {
        EXPECT_LE(bytes.size(), SamplePacket::most_bytes);
        const SamplePacket packet = decode_packet(bytes).value();
        for (const FunctionSample& sample : packet.samples)
            ASSERT_EQ(packet.functions[sample.function], names[sample.path]);
        arrived += packet.samples.size();
        EXPECT_EQ(packet.head.complete_until, arrived == samples.size() ? 7 : 0);
        EXPECT_FALSE(decode_packet(bytes.substr(0, random() % (bytes.size() - 600))));
    }
    EXPECT_EQ(arrived, samples.size());
}

class Trails : public testing::Test {
protected:
    Trails() {
        tables->path_count.set(5);
        tables->trails[0].thread.set(100);
        paths.process_started({0, 1, 100}, tables.descriptor());
        // Two ticks a nanosecond.
        paths.begin_round({0, 0});
        paths.begin_round({second, 2 * second});
    }

    // -1 where it is not known.
    int path_at(Nanoseconds at, pid_t pid = 100, pid_t thread = 100) {
        const auto place = paths.place_of({.at = at, .pid = pid, .thread = thread, .slot = 0});
        return place ? static_cast<int>(place->path) : -1;
    }

    SharedTables tables;
    OpenPaths paths;
};

TEST_F(Trails, TellTheRegionToAMicrosecondUntilTheyAreWrittenOver) {
    const auto mark = [&](int first, int end) {
        for (int step = first; step < end; ++step) tables->trails[0].add(2 * (step + 1) * microsecond, 3 + step % 5);
    };
    mark(0, 1000);
    EXPECT_EQ(path_at(500), marker::root_path);
    for (int step = 0; step < 1000; ++step) ASSERT_EQ(path_at(step * microsecond + 1500), 3 + step % 5);
    mark(1000, 4 * marker::Trail::length);
    EXPECT_EQ(path_at(1500), -1);
    EXPECT_EQ(path_at(120'002 * microsecond + 1500), 5);
    EXPECT_EQ(paths.end_round(0), second / 4);
}

TEST_F(Trails, PutOtherThreadsAndProcessesWhereTheMainThreadIs) {
    tables->worker_count.set(1);
    tables->trails[1].thread.set(101);
    tables->trails[0].add(2 * millisecond, 3);
    tables->trails[1].add(4 * millisecond, 4);
    tables->trails[1].add(8 * millisecond, marker::root_path);
    EXPECT_EQ(path_at(3 * millisecond, 100, 101), 4);
    EXPECT_EQ(path_at(5 * millisecond, 100, 101), 3);
    EXPECT_EQ(path_at(3 * millisecond, 100, 102), 3);
    EXPECT_EQ(path_at(3 * millisecond, 200, 200), 3);
    paths.process_ended(0, 1, 10 * millisecond);
    EXPECT_EQ(path_at(9 * millisecond), 3);
    EXPECT_EQ(path_at(11 * millisecond, 200, 200), marker::root_path);
}

TEST_F(Trails, ThatChangedHandsStillPlaceTheThreadsThatEnded) {
    tables->worker_count.set(2);
    tables->trails[0].add(2 * millisecond, 2);
    tables->trails[1].thread.set(101);
    paths.begin_round({2 * second, 4 * second});
    tables->trails[1].add(4 * millisecond, 3);
    tables->trails[2].add(8 * millisecond, 3);
    tables->trails[2].add(12 * millisecond, 4);
    tables->trails[1].thread.set(110);
    tables->trails[2].thread.set(111);
    paths.begin_round({3 * second, 6 * second});
    for (const pid_t thread : {101, 102}) paths.thread_ends(thread);
    EXPECT_EQ(path_at(7 * millisecond, 100, 101), 3);
    EXPECT_EQ(path_at(3 * millisecond, 100, 102), 3);
    EXPECT_EQ(path_at(5 * millisecond, 100, 102), 3);
    EXPECT_EQ(path_at(7 * millisecond, 100, 102), -1) << "it had either trail";
    EXPECT_EQ(path_at(5 * millisecond, 100, 103), 2) << "it lives, and has no trail";
}

TEST_F(Trails, ThatAnOlderLibraryDoesNotLeavePlaceNothing) {
    tables->trails[0].thread.set(0);
    EXPECT_EQ(path_at(millisecond), -1);
}

class Addresses : public InTemporaryFolder {
protected:
    static constexpr pid_t gone = 1 << 29;  // above every pid
    static constexpr std::uint64_t base = 1 << 20;

    Addresses() {
        std::filesystem::copy(JOBMETER_TEST_LIBRARIES "/libnamed.so", path);
        const Symbols symbols(Fd(open(path.c_str(), O_RDONLY)), path);
        while (symbols.at_offset(offset) != "hidden" && offset < base) ++offset;
    }

    void map(pid_t pid, Nanoseconds at) {
        struct stat status {};
        stat(path.c_str(), &status);
        spaces.follow({.kind = KernelEvent::mapping,
                       .at = at,
                       .pid = pid,
                       .address = base,
                       .length = base,
                       .inode = status.st_ino,
                       .path = path});
    }
    std::string name_at(pid_t pid, std::uint64_t address) {
        const std::uint32_t number = spaces.function_at(pid, address, clock_ns());
        return spaces.functions()[number].name;
    }

    const std::string path = folder + "/libnamed.so";
    std::uint64_t offset = 0;
    Kernel kernel;
    AddressSpaces spaces{kernel};
};

TEST_F(Addresses, FollowForksExecsAndLaterMappings) {
    map(gone, clock_ns() + second);
    spaces.follow({.kind = KernelEvent::fork, .pid = gone + 1, .parent = gone});
    spaces.follow({.kind = KernelEvent::exec, .pid = gone});
    EXPECT_EQ(name_at(gone, base + offset), "[unknown]");
    spaces.follow(
        {.kind = KernelEvent::mapping, .pid = gone + 1, .address = base + 16, .length = 16, .path = "//anon"});
    EXPECT_EQ(name_at(gone + 1, base), "[libnamed.so]");
    EXPECT_EQ(name_at(gone + 1, base + 16), "[generated code]");
    EXPECT_EQ(name_at(gone + 1, base + offset), "hidden");
    for (const auto kind : {KernelEvent::fork, KernelEvent::exit})
        spaces.follow({.kind = kind, .pid = gone + 1, .thread = gone + 2, .parent = gone + 1});
    EXPECT_EQ(name_at(gone + 1, base + offset), "hidden");
    spaces.follow({.kind = KernelEvent::exit, .pid = gone + 1, .thread = gone + 1});
    EXPECT_EQ(name_at(gone + 1, base + offset), "[unknown]");
}

TEST_F(Addresses, KeepTheSymbolsOfLivingProcessesAndNotThoseOfEveryProgramThatEverRan) {
    map(gone, clock_ns() + second);
    EXPECT_EQ(name_at(gone, base + offset), "hidden");
    std::filesystem::remove(path);
    for (int program = 0; program < 2000; ++program) {
        spaces.follow({.kind = KernelEvent::exec, .pid = gone + 1});
        spaces.follow({.kind = KernelEvent::mapping,
                       .pid = gone + 1,
                       .address = base,
                       .length = 16,
                       .path = fmt::format("/built/{}", program)});
    }
    EXPECT_LT(spaces.files_kept(), 200U);
    EXPECT_EQ(name_at(gone, base + offset), "hidden");
}

TEST_F(Addresses, GetNoNamesFromAFileThatWasBuiltAgainSince) {
    map(gone, clock_ns() - 100 * second);
    EXPECT_EQ(name_at(gone, base + offset), "[libnamed.so]");
}

TEST_F(Addresses, GetTheNamesOfWhatWasCopiedOverTheFileAndNotTheOldOnes) {
    const auto copy_over = [&](const char* file) {
        std::ofstream(path) << std::ifstream(JOBMETER_TEST_LIBRARIES "/" + std::string(file)).rdbuf();
    };
    map(gone, clock_ns() + 100 * second);
    EXPECT_EQ(name_at(gone, base + offset), "hidden");
    copy_over("stripped.so");
    map(gone + 1, clock_ns() + 200 * second);
    EXPECT_EQ(name_at(gone + 1, base + offset), "[libnamed.so]");
    copy_over("libnamed.so");
    map(gone + 2, clock_ns() + 300 * second);
    EXPECT_EQ(name_at(gone + 2, base + offset), "hidden");
}

TEST_F(Addresses, GetNoNamesFromAPluginThatWasWrittenOverWhileItsProcessLives) {
    map(getpid(), clock_ns() - 100 * second);
    EXPECT_EQ(name_at(getpid(), base + offset), "[libnamed.so]");
}

TEST_F(Addresses, AreLookedUpInProcWhereTheMappingWasNotSeen) {
    void* const library = dlopen(path.c_str(), RTLD_NOW);
    EXPECT_EQ(name_at(getpid(), reinterpret_cast<std::uint64_t>(dlsym(library, "exported"))), "exported");
}

TEST(FunctionSums, CountASampleOnceWhetherItsIntervalsEndBeforeOrAfterItComes) {
    FunctionSums sums;
    sums.set_weights({{0, 0.5}});
    sums.add_interval(second, 2 * second, {});
    sums.add({{.complete_until = 4 * second}, {{"f", "app"}}, {{.at = 2 * second}}},
             [](const FunctionSample&) { return no_region; });
    sums.add_interval(2 * second, 3 * second, {});
    sums.add_interval(3 * second, 4 * second, {});
    EXPECT_NEAR(sums.recorded({}).functions.list.at(0).seconds, in_seconds(sample_period) / 2, 1e-9);
}

TEST(FunctionSums, StayUnder2MBAndLoseNoTimeWithManyRanksAndFunctions) {
    constexpr int ranks = 256;
    std::mt19937 random(1);
    FunctionSums sums;
    std::map<int, double> weights;
    for (int slot = 0; slot < ranks; ++slot) weights[slot] = 1.0 / ranks;
    sums.set_weights(weights);
    SamplePacket packet;
    while (packet.functions.size() < 3000)
        packet.functions.push_back({fmt::format("{:f>300}", packet.functions.size()), std::to_string(random() % 200)});
    for (Nanoseconds at = second; at < second + 60 * sample_period; at += sample_period) {
        sums.add_interval(at, at + sample_period, std::vector{1e6});
        for (int slot = 0; slot < ranks; ++slot) {
            const std::uint32_t function = random() % (slot % 4 ? 100 : 3000);
            packet.samples.push_back({.at = at + sample_period / 2, .slot = slot, .function = function});
        }
    }
    packet.head.complete_until = 2 * second;
    sums.add(packet, [](const FunctionSample&) { return no_region; });

    auto [functions, microseconds] = sums.recorded({"counter"});
    double seconds = 0;
    for (const record::Function& function : functions.list) seconds += function.seconds;
    EXPECT_NEAR(seconds, in_seconds(60 * sample_period), 1e-6);
    record::Record record{.device = {"socket", "0"}, .regions = {{}}, .functions = functions};
    for (auto& [slot, times] : microseconds) {
        std::ranges::fill(times, 9'000'000'000);  // as after a month
        record.ranks.push_back({.function_us = times});
    }
    EXPECT_LT(text_of(record).size(), 2'000'000U);
}

}  // namespace
}  // namespace jobmeter
