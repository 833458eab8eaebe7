#include "launcher/outer/launch_line.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "agent/base/text.hpp"
#include "launcher/outer/hooks.hpp"
#include "tests/unit/support/temporary_folder.hpp"

namespace jobmeter {
namespace {

// `marked` has a '@' wherever the wrapper belongs.
void expect_wrapped(LauncherKind kind, std::string_view marked) {
    Command command;
    for (const std::string_view word : split(marked, ' ')) {
        if (word != "@") command.emplace_back(word);
    }
    const LaunchLine line = wrap_launch_line({kind}, command, {"@"});
    EXPECT_EQ(fmt::format("{}", fmt::join(line.command, " ")), marked);
    EXPECT_EQ(line.obstacle.empty(), marked.find('@') != std::string_view::npos) << marked;
}

TEST(HydraLine, GetsTheWrapperBeforeEachProgram) {
    for (const char* line :
         {"mpiexec -n 2 @ ./a -n 3", "mpiexec --np=2 -l @ a x : -n 1 -env X /bin/sh @ b",
          "mpiexec -genv A=1 -genv B 2 -genv=C 3 -genv=D=4 @ a", "mpiexec -ppn 4 -hosts n1,n2 -bind-to core @ a --"}) {
        expect_wrapped(LauncherKind::hydra, line);
    }
}

TEST(HydraLine, WithAnUnknownOptionOrAFileOfProgramsIsLeftAlone) {
    for (const char* line : {"mpiexec -new-option a b", "mpiexec -configfile jobs", "mpiexec -n 1 a : -what b"}) {
        expect_wrapped(LauncherKind::hydra, line);
    }
}

TEST(SrunLine, IsReadAsGetoptWouldReadIt) {
    for (const char* line :
         {"srun -n 4 @ a -n 3", "srun -ln1 -N2 @ a", "srun -uJ name --cpu-b=none --mpi pmix @ a",
          "srun -K --exclusive @ a", "srun -K1 --exclusive=user --mem 4G -- @ -a", "srun --time 5 @ a"}) {
        expect_wrapped(LauncherKind::slurm, line);
    }
}

TEST(SrunLine, ThatCannotBeWrappedSafelyIsLeftAlone) {
    for (const char* line : {"srun --multi-prog jobs", "srun --multi jobs", "srun --bcast a",
                             "srun --container-image=x a", "srun --cpu 4 a", "srun -n1 a : -n2 b", "srun -Y a"}) {
        expect_wrapped(LauncherKind::slurm, line);
    }
}

TEST(AnyLine, KeepsTheUsersWordsInTheirOrder) {
    const char* const words[] = {"-n", "2", "-genv", "A=1", ":", "--", "a", "-", "", "--label", "-env=", "-l"};
    std::mt19937 random(12);
    for (int round = 0; round < 3000; ++round) {
        Command command{"launcher"};
        while (random() % 8) command.emplace_back(words[random() % std::size(words)]);
        Command wrapped =
            wrap_launch_line({round % 2 ? LauncherKind::hydra : LauncherKind::slurm}, command, {"@"}).command;
        std::erase(wrapped, "@");
        ASSERT_EQ(wrapped, command);
    }
}

using Mpirun = InTemporaryFolder;

TEST_F(Mpirun, IsKnownByWhereItLeadsOrWhatLiesBesideIt) {
    std::ofstream(folder + "/mpirun").put('\n');
    EXPECT_EQ(launcher_at(folder + "/mpirun"), LauncherKind::other);
    std::ofstream(folder + "/mpiexec.hydra").put('\n');
    EXPECT_EQ(launcher_at(folder + "/mpirun"), LauncherKind::hydra);
    std::ofstream(folder + "/ompi_info").put('\n');
    EXPECT_EQ(launcher_at(folder + "/mpirun"), LauncherKind::open_mpi);
    std::filesystem::create_symlink("mpiexec.hydra", folder + "/mpiexec");
    EXPECT_EQ(launcher_at(folder + "/mpiexec"), LauncherKind::hydra);
    EXPECT_EQ(launcher_at(folder + "/ompi_info"), LauncherKind::none);
}

TEST(Hooks, KeepTheUsersOwnBehindOursAndGiveItBack) {
    const char *version_4 = "OMPI_MCA_orte_fork_agent", *version_5 = "PRTE_MCA_odls_base_exec_agent";
    setenv(version_4, "valgrind -q", 1);
    install_hooks({"/bin/jobmeter", "exec", "--settings=a", "--"});
    EXPECT_STREQ(getenv(version_4), "/bin/jobmeter exec --settings=a -- valgrind -q");
    EXPECT_STREQ(getenv(version_5), "/bin/jobmeter exec --settings=a --");
    remove_hooks();
    EXPECT_STREQ(getenv(version_4), "valgrind -q");
    EXPECT_EQ(getenv(version_5), nullptr);
    unsetenv(version_4);
}

}  // namespace
}  // namespace jobmeter
