// The sampling thread against the real clock. These tests also run under ThreadSanitizer.
#include "agent/sampling/sampler.hpp"

#include <gmock/gmock.h>

#include <future>
#include <thread>

#include "agent/meters/routes.hpp"
#include "tests/unit/support/fake_arm.hpp"

namespace jobmeter {
namespace {

// A socket that draws 100 W, and whose memory draws 10 W until `dram_blocks`.
class LiveKernel : public FakeKernel {
public:
    LiveKernel() : FakeKernel("GenuineIntel", 6, 0x55) {
        add_zone("intel-rapl:0", "package-0", std::uint64_t{1} << 60, [this] {
            const Nanoseconds at = now();
            if (at - read_at.exchange(at) < shortest_interval) ++hasty_reads;
            ++reads;
            return at / 10;
        });
        add_zone("intel-rapl:0:0", "dram", std::uint64_t{1} << 60, [this] {
            if (dram_blocks) dram_returns.get_future().wait();
            return now() / 100;
        });
    }

    Nanoseconds now() override { return clock_ns(); }

    std::atomic<Nanoseconds> read_at = 0;
    std::atomic<int> reads = 0, hasty_reads = 0;
    std::atomic<bool> dram_blocks = false;
    std::promise<void> dram_returns;
};

// A Grace whose firmware stops answering after the first reading.
class StuckFirmware : public FakeKernel {
public:
    StuckFirmware() : FakeKernel(grace_midr) {
        add_scf(*this);
        count = [](const Event&) { return clock_ns(); };
        add_acpi_meter(*this, 0, "CPU Power Socket 0", [this] {
            if (++polls > 1) answer.get_future().wait();
            return 70;
        });
    }

    Nanoseconds now() override { return clock_ns(); }
    // The times that a group was enabled and ran must move too.
    ssize_t read(int fd, void* buffer, size_t size) override {
        time = clock_ns() + start_time;
        return FakeKernel::read(fd, buffer, size);
    }

    std::atomic<int> polls = 0;
    std::promise<void> answer;
};

template <class Machine>
struct SamplingAgent {
    Nanoseconds elapsed() {
        const std::lock_guard lock(mutex);
        return session->elapsed();
    }

    Machine kernel;
    Socket socket = own_socket(kernel);
    SocketCounters counters{kernel, open_socket(kernel, socket), [](Action) { return Refusal(); }};
    TickScale ticks{kernel, false};
    std::optional<Session> session{std::in_place, kernel, socket, ticks};
    std::mutex mutex;
    Sampler sampler{counters, session, mutex};
};

class SamplerThread : public testing::Test {
protected:
    ~SamplerThread() override { agent.sampler.sample_now(false); }

    // A sampler's thread is never joined, so its agent is never destroyed.
    SamplingAgent<LiveKernel>& agent = *new SamplingAgent<LiveKernel>;
};

TEST_F(SamplerThread, AnswersARequestWithAFreshSampleAndNeverReadsFasterThanTheLimit) {
    for (int request = 0; request < 50; ++request) {
        const Nanoseconds asked_at = clock_ns();
        agent.sampler.sample_now(false);
        EXPECT_GE(agent.kernel.read_at, asked_at);
    }
    EXPECT_EQ(agent.kernel.hasty_reads, 0);
    EXPECT_GE(agent.elapsed(), 49 * shortest_interval);
}

TEST_F(SamplerThread, ReadsNothingWhileItsTimerRests) {
    agent.sampler.sample_now(true);
    EXPECT_TRUE(agent.sampler.is_sampling());
    agent.sampler.sample_now(false);
    EXPECT_FALSE(agent.sampler.is_sampling());
    const int reads = agent.kernel.reads;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    EXPECT_EQ(agent.kernel.reads, reads);
}

TEST_F(SamplerThread, SamplesByItselfWhileRanksComeAndGo) {
    agent.sampler.sample_now(true);
    const int enough = agent.kernel.reads + 10;
    const Nanoseconds deadline = clock_ns() + 30 * second;
    for (int slot = 0; agent.kernel.reads < enough && clock_ns() < deadline; ++slot) {
        std::this_thread::sleep_for(std::chrono::milliseconds(3));
        agent.sampler.watch();
        const std::lock_guard lock(agent.mutex);
        agent.session->handle(message::RankStarted{.slot = slot, .at = clock_ns(), .cpus = {0}}, {});
        agent.session->handle(message::RankEnded{.slot = slot - 1, .at = clock_ns()}, {});
        EXPECT_EQ(agent.counters.counters().size(), 2);
    }
    EXPECT_GE(agent.kernel.reads, enough);
    EXPECT_GE(agent.elapsed(), 9 * shortest_interval);
    EXPECT_EQ(agent.kernel.hasty_reads, 0);
}

TEST_F(SamplerThread, IsReplacedWhenAReadBlocksAndTheOldOneDoesNoMoreWhenItReturns) {
    agent.sampler.sample_now(false);
    agent.kernel.dram_blocks = true;
    agent.sampler.sample_now(false);
    const Nanoseconds elapsed = agent.elapsed();
    EXPECT_GE(elapsed, 2 * Sampler::watch_interval);

    const int reads = agent.kernel.reads;
    agent.kernel.dram_returns.set_value();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    EXPECT_EQ(agent.elapsed(), elapsed);
    agent.sampler.sample_now(false);
    EXPECT_EQ(agent.kernel.reads, reads + 1);
}

TEST(PollingThread, HoldsUpNoSampleWhileFirmwareDoesNotAnswer) {
    auto& agent = *new SamplingAgent<StuckFirmware>;
    while (agent.kernel.polls < 2) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    for (int request = 0; request < 3; ++request) agent.sampler.sample_now(false);
    EXPECT_GE(agent.elapsed(), 2 * shortest_interval);
    EXPECT_EQ(agent.kernel.polls, 2);
    const std::lock_guard lock(agent.mutex);
    EXPECT_THAT(agent.counters.counters(), testing::Contains(testing::Field(&CounterInfo::name, "core_energy")));
    EXPECT_TRUE(agent.counters.counters().front().is_counting);
}

}  // namespace
}  // namespace jobmeter
