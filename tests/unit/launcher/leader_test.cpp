// The parts of a node's leader that need no agent.
#include "launcher/node/leader.hpp"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <random>

#include "common/protocol/tables.hpp"
#include "launcher/node/attendance.hpp"
#include "launcher/node/doors.hpp"
#include "launcher/node/election.hpp"
#include "launcher/node/script_launches.hpp"
#include "launcher/process/local_socket.hpp"
#include "launcher/store/record_store.hpp"
#include "tests/unit/support/temporary_folder.hpp"

namespace jobmeter {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class ScriptsLaunches : public testing::Test {
protected:
    using Kind = ScriptProcess::Kind;
    static constexpr pid_t script = 1;

    void start(pid_t pid, pid_t parent, Kind kind, const std::string& name) {
        family.emplace_back(pid, parent);
        processes[pid] = {kind, name};
    }
    void end(pid_t pid) {
        std::erase_if(family, [&](const auto& member) { return member.first == pid; });
        processes.erase(pid);
    }
    static std::vector<std::string> texts(const ScriptLaunches::Notes& notes) {
        std::vector<std::string> all;
        for (const message::Note& note : notes) all.push_back(note.kind + " " + note.name);
        return all;
    }
    std::vector<std::string> look() { return texts(launches.see(family, describe)); }
    std::vector<std::string> ranks_come(const std::vector<pid_t>& ancestors) {
        return texts(launches.ranks_came(ancestors, [&](pid_t pid) { return processes.contains(pid); }));
    }

    ScriptLaunches launches;
    ScriptLaunches::Family family;
    std::map<pid_t, ScriptProcess> processes;
    std::function<ScriptProcess(pid_t)> describe = [this](pid_t pid) { return processes.at(pid); };
};

TEST_F(ScriptsLaunches, AreNotedOnceAndHideWhatTheyStart) {
    start(2, script, Kind::other, "");
    start(3, 2, Kind::launcher, "mpirun");
    start(4, 3, Kind::remote_shell, "ssh");
    start(5, script, Kind::remote_shell, "sbatch");
    EXPECT_THAT(look(), ElementsAre("launch_without_ranks mpirun", "remote_command sbatch"));
    EXPECT_THAT(look(), IsEmpty());
}

TEST_F(ScriptsLaunches, ThatBringRanksHereAreExplained) {
    start(2, script, Kind::launcher_without_wrapper, "srun");
    look();
    EXPECT_THAT(ranks_come({99}), IsEmpty());
    start(3, script, Kind::launcher_without_wrapper, "srun");
    launches.launch_joined(family, describe);
    EXPECT_THAT(look(), IsEmpty());
    EXPECT_THAT(launches.script_ended(), IsEmpty());
    EXPECT_FALSE(launches.has_launched_elsewhere());
}

TEST_F(ScriptsLaunches, AreNotExplainedByTheRanksOfAnother) {
    start(2, script, Kind::launcher_without_wrapper, "ended");
    start(3, script, Kind::launcher_without_wrapper, "beside");
    start(4, script, Kind::launcher, "mpirun");
    look();
    end(2);
    EXPECT_THAT(ranks_come({4, script}), ElementsAre("unwrapped_launch ended", "unwrapped_launch beside"));
    EXPECT_TRUE(launches.has_launched_elsewhere());
}

TEST_F(ScriptsLaunches, InAnyOrderHaveEachUnwrappedOneNotedExactlyOnce) {
    std::mt19937 random(3);
    size_t unwrapped = 0, noted = 0;
    for (pid_t pid = 2; pid < 500; ++pid) {
        const bool is_measured = random() % 2;
        start(pid, script, is_measured ? Kind::launcher : Kind::launcher_without_wrapper, "launcher");
        unwrapped += !is_measured;
        for (unsigned looks = !is_measured + random() % 3; looks > 0; --looks) look();
        if (is_measured) noted += ranks_come({pid, script}).size();
        if (is_measured) launches.launch_joined(family, describe);
        end(pid);
    }
    EXPECT_EQ(noted + launches.script_ended().size(), unwrapped);
}

TEST(LeadersStay, LastsOnlyWhileARankOfTheNodeMayStillCome) {
    constexpr Nanoseconds patience = 1000;
    const auto rank_of = [](const char* world, int local_size) {
        return Identity{.world = {.id = world}, .local_size = local_size};
    };
    Attendance attendance(5);
    EXPECT_EQ(attendance.stay_until(patience), 1005);
    attendance.note(rank_of("a", 2), 10);
    EXPECT_EQ(attendance.stay_until(patience), 1010);
    attendance.note(rank_of("a", 2), 20);
    EXPECT_EQ(attendance.stay_until(patience), 20);
    attendance.note(rank_of("a", 2), 30);  // of a second launch with the same id
    attendance.note(rank_of("b", 1), 40);
    EXPECT_EQ(attendance.stay_until(patience), 1040);
    attendance.note(rank_of("a", 2), 50);
    EXPECT_EQ(attendance.stay_until(patience), 50);
    attendance.note(rank_of("size unknown", 0), 60);
    EXPECT_EQ(attendance.stay_until(patience), 1060);
}

TEST(LeadersAddress, IsSharedOnlyByRanksOfOneLaunchAndFolder) {
    const auto address = [](const char* launch, const char* folder, bool id_may_repeat) {
        return LeaderTask{{.folder = folder}, {.world = {.id = "same"}, .id_may_repeat = id_may_repeat}, {}, launch}
            .address();
    };
    EXPECT_EQ(address("7.1", "out", false), address("8.1", "out", false));  // the parts of a heterogeneous step
    EXPECT_NE(address("7.1", "out", true), address("8.1", "out", true));
    EXPECT_NE(address("7.1", "out", false), address("7.1", "other", false));
}

TEST(LeadersDoors, LeadToOneLeaderFromEveryNetworkAndLeaveNoFile) {
    const std::string address = leader_address(random_hex(16)), file = marker::socket_folder + address;
    listen_at(file);  // as a leader that was killed leaves it
    Doors first(listen_at(address), address);
    ASSERT_TRUE(first.are_open());
    const Channel rank = connect_to(file);
    std::vector<pollfd> watched;
    first.watch(watched);
    ASSERT_EQ(poll(watched.data(), watched.size(), 1000), 1);
    EXPECT_EQ(first.accept({std::ranges::max(watched, {}, &pollfd::revents).fd}).size(), 1);

    EXPECT_FALSE(Doors(listen_at(address + "-elsewhere"), address).are_open());
    EXPECT_TRUE(connect_to(file));
    first.close();
    EXPECT_FALSE(std::filesystem::exists(file));
}

class LastRecord : public InTemporaryFolder {
protected:
    void SetUp() override {
        RunFolder(folder).create();
        store = store_in_folder(RunFolder(folder), contents);
        store->create(pair);
        pair.spare = Fd(memfd_create("spare", 0));
        pair.newest = 0;
    }
    static void put(const Fd& file, std::string_view text) {
        ASSERT_EQ(write(file.get(), text.data(), text.size()), std::ssize(text));
    }
    std::vector<std::string> texts_in_folder() const {
        std::vector<std::string> texts;
        for (const auto& file : std::filesystem::directory_iterator(folder + "/records")) {
            if (file.path().extension() == ".json") texts.push_back(*Kernel().read_text(file.path()));
        }
        return texts;
    }

    FolderContents contents;
    std::unique_ptr<RecordStore> store;
    RecordPair pair{.device = "socket0", .id = "ab"};
};

TEST_F(LastRecord, ComesFromMemoryWhereTheAgentCouldNotWriteIt) {
    put(pair.files[0], "checkpoint\n");
    put(pair.spare, "last\n");
    store->settle(pair, true);
    EXPECT_THAT(texts_in_folder(), ElementsAre("last"));
    EXPECT_FALSE(contents.was_cleaned);
}

TEST_F(LastRecord, IsTheCheckpointWhereTheAgentDiedWhileItWrote) {
    put(pair.files[0], "checkpoint\n");
    put(pair.spare, "la");
    store->settle(pair, true);
    EXPECT_THAT(texts_in_folder(), ElementsAre("checkpoint"));
}

TEST_F(LastRecord, IsWrittenAgainHoweverOftenTheJobRemovesIt) {
    put(pair.files[0], "last\n");
    put(pair.spare, "last\n");
    pair.has_last = true;
    std::filesystem::remove_all(folder);
    store->settle(pair, true);
    EXPECT_THAT(texts_in_folder(), ElementsAre("last"));
    EXPECT_TRUE(contents.was_cleaned);
    std::filesystem::remove_all(folder);
    contents.restore();
    EXPECT_THAT(texts_in_folder(), ElementsAre("last"));
}

}  // namespace
}  // namespace jobmeter
