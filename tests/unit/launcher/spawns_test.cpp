#include <fmt/format.h>
#include <gmock/gmock.h>

#include <fstream>

#include "launcher/dialects/strays.hpp"
#include "tests/unit/support/fake_kernel.hpp"

namespace jobmeter {
namespace {

using namespace std::string_literals;

class Spawns : public testing::Test {
protected:
    struct Process {
        std::string name, words;  // with spaces between them
        char state = 'S';
        int threads = 1;
        bool is_plain_fork = false;
    };

    void put(int pid, int parent, Process process) {
        std::string stat = fmt::format("{} ({}) {} {}", pid, process.name, process.state, parent);
        for (int field = 5; field <= 52; ++field)
            stat += fmt::format(" {}", field == 20 ? process.threads : field == 9 && process.is_plain_fork ? 0x40 : 0);
        std::ranges::replace(process.words, ' ', '\0');
        if (!kernel.files.contains(fmt::format("/proc/{}/stat", pid)))
            kernel.files[fmt::format("/proc/{0}/task/{0}/children", parent)] += fmt::format("{} ", pid);
        kernel.files[fmt::format("/proc/{}/stat", pid)] = stat;
        kernel.files[fmt::format("/proc/{}/cmdline", pid)] = process.words;
    }

    bool looks_find_a_spawn(int looks = 1) {
        for (; looks > 0; --looks) watch.look();
        return !watch.spawns().empty();
    }

    FakeKernel kernel{"GenuineIntel", 6, 0x55};
    LauncherWatch watch{kernel, 10};
    const Process mpiexec{"mpiexec.hydra", "mpiexec.hydra"}, ended_shell{"ssh", "", 'Z'};
};

TEST_F(Spawns, ARemoteShellThatHydraStartsLaterIsOneEvenAfterItsEnd) {
    put(10, 1, mpiexec);
    put(11, 10, {"ssh", "ssh n2 hydra_pmi_proxy --pgid 0"});
    EXPECT_FALSE(looks_find_a_spawn(2));
    put(11, 10, ended_shell);
    EXPECT_FALSE(looks_find_a_spawn());
    put(12, 10, ended_shell);
    EXPECT_TRUE(looks_find_a_spawn());
}

TEST_F(Spawns, TheShortShellsOfASlowLaunchAreNone) {
    put(10, 1, mpiexec);
    put(11, 10, {"ssh", "ssh n2 hydra_pmi_proxy --pgid 0"});
    EXPECT_FALSE(looks_find_a_spawn());
    put(12, 10, ended_shell);
    put(13, 10, {.name = "mpiexec.hydra", .words = "mpiexec.hydra", .is_plain_fork = true});
    EXPECT_FALSE(looks_find_a_spawn(3));
    put(13, 10, ended_shell);
    EXPECT_FALSE(looks_find_a_spawn());
}

TEST_F(Spawns, AreSeenBehindAPrefixWhereHydraUsesSrun) {
    put(10, 1, {"timeout", "timeout 9 mpiexec.hydra"});
    put(11, 10, mpiexec);
    put(12, 11, {"srun", "srun hydra_pmi_proxy --pgid 0", 'S', 4});
    put(13, 12, {.name = "srun", .words = "srun hydra_pmi_proxy --pgid 0", .is_plain_fork = true});
    EXPECT_FALSE(looks_find_a_spawn(2));
    put(14, 11, {"srun", "", 'Z'});
    EXPECT_TRUE(looks_find_a_spawn());
}

TEST_F(Spawns, CountOnceOnAllTheirNodes) {
    put(10, 1, mpiexec);
    for (const int child : {11, 12, 13, 14, 15})
        put(child, 10, {"ssh", fmt::format("ssh n2 hydra_pmi_proxy --pgid {}", child / 2 - 5)});
    watch.look();
    EXPECT_EQ(watch.spawns().size(), 2U);
}

TEST_F(Spawns, WhatASitesScriptRunsAfterHydraIsNone) {
    put(10, 1, {"mpiexec.hydra", "sh /usr/local/bin/mpiexec.hydra"});
    put(11, 10, mpiexec);
    put(12, 11, {"ssh", "ssh n2 hydra_pmi_proxy --pgid 0"});
    EXPECT_FALSE(looks_find_a_spawn(2));
    put(11, 10, {"mpiexec.hydra", "", 'Z'});
    put(13, 10, {"date", "", 'Z'});
    EXPECT_FALSE(looks_find_a_spawn());
    EXPECT_TRUE(watch.has_ended());
}

TEST_F(Spawns, UnderSrunAreAFurtherSrunButNotItsHelper) {
    put(10, 1, {"srun", "srun app", 'S', 4});
    put(11, 10, {.name = "srun", .words = "srun app", .is_plain_fork = true});
    EXPECT_FALSE(looks_find_a_spawn(2));
    put(12, 10, {"srun", "", 'Z'});
    EXPECT_TRUE(looks_find_a_spawn());
}

TEST_F(Spawns, TheRealSrunInASitesScriptIsNone) {
    put(10, 1, {"srun", "sh /usr/local/bin/srun app"});
    put(11, 10, {"srun", "/usr/bin/srun app", 'S', 4});
    put(12, 10, {"tee", "tee log"});
    EXPECT_FALSE(looks_find_a_spawn(3));
}

TEST(OpenMpiJobs, AreLaterOnlyWithAHigherNumberOfTheSameMpirun) {
    struct Case {
        std::string own, file;
        bool is_later;
    };
    for (const Case& one :
         {Case{"prterun-n1-9@1", "2", true}, Case{"prterun-n1-9@1", "1", false}, Case{"prterun-n1-9@2", "0", false},
          Case{"prterun-n1-9@1", "hwloc.sm", false}, Case{"113901569", "smlockseg-113901570", true},
          Case{"113901569", "smlockseg-113901569", false}, Case{"113901569", "smlockseg-113967106", false}}) {
        std::string folder = testing::TempDir() + "jobmeter-XXXXXX";
        ASSERT_NE(mkdtemp(folder.data()), nullptr);
        OpenMpiJobs jobs(
            {{"PMIX_NAMESPACE", one.own}, {"PMIX_SERVER_TMPDIR", folder}, {"PMIX_DSTORE_21_BASE_PATH", folder}});
        EXPECT_TRUE(jobs.sees_all());
        std::ofstream(folder + "/" + one.file) << "";
        std::filesystem::remove_all(folder);
        EXPECT_EQ(jobs.take_later_ones().size(), one.is_later ? 1U : 0U) << one.own << " " << one.file;
    }
}

TEST(OpenMpiJobs, AreNotSeenInALastingDaemonOrWithoutSharedMemory) {
    const std::string folder = testing::TempDir();
    EXPECT_FALSE(OpenMpiJobs({{"PMIX_NAMESPACE", "prte-n1-9@1"}, {"PMIX_SERVER_TMPDIR", folder}}).sees_all());
    EXPECT_FALSE(OpenMpiJobs({{"PMIX_NAMESPACE", "113901569"}, {"PMIX_SERVER_TMPDIR", folder}}).sees_all());
}

TEST(ProgramsThatSpawn, AreToldFromThoseWithTheCppBindings) {
    EXPECT_TRUE(names_a_spawn("\0MPI_Init\0MPI_Comm_spawn_multiple\0"s));
    EXPECT_TRUE(names_a_spawn("\0mpi_init_\0mpi_comm_spawn_f08_\0"s));
    EXPECT_FALSE(names_a_spawn("\0MPI_Init\0posix_spawn\0"s));
    EXPECT_FALSE(names_a_spawn("\0MPI_Comm_spawn\0_ZN3MPI8Datatype4FreeEv\0"s));
}

}  // namespace
}  // namespace jobmeter
