// The keeper as a real process, on a made-up socket whose registers that process shares with the test.
#include "agent/privileged/keeper.hpp"

#include <gmock/gmock.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include "tests/unit/support/fake_kernel.hpp"
#include "tests/unit/support/temporary_folder.hpp"

namespace jobmeter {
namespace {

using testing::HasSubstr;

constexpr const Control& held_control = *find_control("uncore-frequency");
constexpr Action hold_limits = action_to_hold(held_control);
constexpr std::uint64_t original_limits = 0xff0000'0c18, held_at_18 = 0xff0000'1212;
constexpr uid_t ordinary_user = 4321;

class SharedSocket : public FakeKernel {
public:
    struct State {
        std::atomic<std::uint64_t> limits = original_limits;
        std::atomic<int> writes = 0, privileged_writes = 0, write_error = 0;
        std::atomic<pid_t> writer = 0;
    };

    SharedSocket() : FakeKernel("GenuineIntel", 6, 0x55) {
        registers[0x620] = [this] { return state->limits.load(); };
    }
    ~SharedSocket() override { munmap(state, sizeof *state); }

    ssize_t write_at(int, const void* buffer, size_t size, off_t address) override {
        if (size != sizeof(std::uint64_t)) return -EINVAL;
        if (state->write_error) return -state->write_error;
        ++state->writes;
        state->privileged_writes += cap_compare(cap_get_proc(), cap_init()) != 0;
        state->writer = getpid();
        std::uint64_t value = 0;
        std::memcpy(&value, buffer, size);
        if (address == 0x620) state->limits = value;
        return static_cast<ssize_t>(size);
    }

    State* state = new (mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) State;
};

class KeeperProcess : public InTemporaryFolder {
protected:
    void SetUp() override {
        if (geteuid() != 0) GTEST_SKIP() << "settings are saved only in a folder of root's";
    }

    Keeper keeper_with(const Intent& intent) { return {kernel, socket, intent, folder + "/policy", folder}; }
    Keeper keeper_for(unsigned ratio) { return keeper_with({.held = {{&held_control, {ratio, ratio}}}}); }

    // What an ordinary user's privileged agent hears when it asks for 1.8 GHz under this policy.
    Refusal as_user_under(const std::string& rules) {
        std::ofstream(folder + "/policy") << rules;
        chmod((folder + "/policy").c_str(), 0644);
        EXPECT_EQ(setresuid(ordinary_user, 0, 0), 0);
        Keeper keeper = keeper_for(18);
        EXPECT_EQ(setresuid(0, 0, 0), 0);
        Refusal refusal = keeper.ask(hold_limits);
        EXPECT_TRUE(keeper.finish());
        return refusal;
    }

    SharedSocket kernel;
    SharedSocket::State& state = *kernel.state;
    Socket socket = own_socket(kernel);
};

TEST_F(KeeperProcess, WritesOnlyWhenAskedInAProcessWithoutPrivilegeAndRestoresAtTheEnd) {
    Keeper keeper = keeper_for(18);
    EXPECT_FALSE(keeper.ask(Action::enable_clock));
    EXPECT_EQ(state.writes, 0);
    EXPECT_FALSE(keeper.ask(hold_limits));
    keeper.dismiss_if_idle();
    EXPECT_EQ(state.limits, held_at_18);
    EXPECT_TRUE(keeper.finish());
    EXPECT_EQ(state.limits, original_limits);
    EXPECT_NE(state.writer, getpid());
    EXPECT_EQ(state.privileged_writes, 0);
    EXPECT_TRUE(std::filesystem::is_empty(folder));
}

TEST_F(KeeperProcess, HoldsNoControlWhoseValuesWereNotListedBeforeTheDrop) {
    Keeper keeper = keeper_with({});
    keeper.ask(hold_limits);
    EXPECT_TRUE(keeper.finish());
    EXPECT_EQ(state.writes, 0);
}

TEST_F(KeeperProcess, PassesOnTheReasonRemedyAndCauseOfARefusal) {
    Keeper keeper = keeper_for(25);
    const Obstacle refusal = keeper.ask(hold_limits).value_or(Obstacle{});
    EXPECT_EQ(refusal.reason, "this uncore runs only from 1.2 to 2.4 GHz");
    EXPECT_EQ(refusal.remedy, "ask for a frequency within those limits");
    EXPECT_EQ(refusal.cause, Cause::unsupported);
    EXPECT_TRUE(keeper.finish());
    EXPECT_EQ(state.writes, 0);
}

TEST_F(KeeperProcess, OutlivesSignalsAndRestoresAfterAnAgentThatWasKilled) {
    const pid_t agent = fork();
    if (agent == 0) {
        Keeper keeper = keeper_for(18);
        if (!keeper.ask(hold_limits)) kill(state.writer, SIGTERM);
        raise(SIGKILL);
    }
    waitpid(agent, nullptr, 0);
    for (int look = 0; look < 2000 && !std::filesystem::is_empty(folder); ++look)
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    EXPECT_EQ(state.writes, 2);
    EXPECT_EQ(state.limits, original_limits);
}

TEST_F(KeeperProcess, ThatWasKilledIsReportedAndTheNextOneRestores) {
    Keeper killed = keeper_for(18);
    ASSERT_FALSE(killed.ask(hold_limits));
    kill(state.writer, SIGKILL);
    waitpid(state.writer, nullptr, 0);
    EXPECT_FALSE(killed.finish());
    EXPECT_EQ(state.limits, held_at_18);
    keeper_with({}).dismiss_if_idle();
    EXPECT_EQ(state.limits, original_limits);
}

TEST_F(KeeperProcess, SaysWhenItCouldNotRestore) {
    Keeper keeper = keeper_for(18);
    ASSERT_FALSE(keeper.ask(hold_limits));
    state.write_error = EIO;
    EXPECT_FALSE(keeper.finish());
}

TEST_F(KeeperProcess, RefusesAnotherValueWhileAJobHoldsOne) {
    Keeper first = keeper_for(18);
    ASSERT_FALSE(first.ask(hold_limits));
    Keeper later = keeper_for(20);
    EXPECT_THAT(later.ask(hold_limits).value_or(Obstacle{}).reason, HasSubstr("another job"));
    EXPECT_TRUE(later.finish());
    EXPECT_EQ(state.limits, held_at_18);
    EXPECT_TRUE(first.finish());
}

TEST_F(KeeperProcess, WritesNoControlIfAnotherOfTheJobsIsRefused) {
    Keeper keeper = keeper_with({.held = {{&held_control, {18, 18}}, {find_control("power-cap"), {150, 150}}}});
    EXPECT_THAT(keeper.hold_controls(), testing::ElementsAre(testing::Field(&Missing::counter, "power-cap")));
    EXPECT_TRUE(keeper.finish());
    EXPECT_EQ(state.writes, 0);
}

TEST_F(KeeperProcess, NeedsTheControlsOwnRightAndForPartOfASocketSharedToo) {
    EXPECT_EQ(as_user_under("allow events everyone\n").value_or(Obstacle{}).cause, Cause::denied);
    kernel.allowed = {0, 1};
    EXPECT_THAT(as_user_under("allow uncore-frequency everyone\n").value_or(Obstacle{}).reason,
                HasSubstr("only 2 of the 4 CPUs"));
    EXPECT_EQ(state.writes, 0);
    EXPECT_FALSE(as_user_under("allow uncore-frequency everyone shared\n"));
    EXPECT_EQ(state.writes, 2);
    EXPECT_EQ(state.limits, original_limits);
}

}  // namespace
}  // namespace jobmeter
