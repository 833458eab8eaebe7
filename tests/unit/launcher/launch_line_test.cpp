#include "launcher/dialects/launch_line.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "common/os/text.hpp"
#include "launcher/dialects/hooks.hpp"
#include "tests/unit/support/temporary_folder.hpp"

namespace jobmeter {
namespace {

const Environment named_job{{"SLURM_JOB_NAME", "given"}};

// `marked` has a '@' wherever the wrapper belongs.
void expect_wrapped(LauncherKind kind, std::string_view marked) {
    Command command;
    for (const std::string_view word : split(marked, ' ')) {
        if (word != "@") command.emplace_back(word);
    }
    const LaunchLine line = wrap_launch_line({kind}, command, {"@"}, named_job);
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

TEST(HydraLine, WithAnUnknownOptionIsWrappedWhereOnlyOneWordCanBeTheProgram) {
    for (const char* line :
         {"mpiexec -new -n 2 @ a", "mpiexec -new 5 -n 2 @ /bin/true x", "mpiexec -new A B @ /bin/true",
          "mpiexec -new @ /bin/true 1 2", "mpiexec -n 1 @ a : -new=1 @ /bin/true"}) {
        expect_wrapped(LauncherKind::hydra, line);
    }
}

TEST(HydraLine, WithTwoPossibleProgramsOrAFileOfThemIsLeftAlone) {
    for (const char* line :
         {"mpiexec -new a b", "mpiexec -genv PATH /work -new app /bin/true", "mpiexec -configfile jobs",
          "mpiexec -n 1 a : -what b", "mpiexec -new X /bin/sh -n 2 /bin/true"}) {
        expect_wrapped(LauncherKind::hydra, line);
    }
}

TEST(AnyLine, NamesTheProgramAsItsLauncherWouldHaveFoundIt) {
    const auto wrapped = [](Launcher launcher, const Command& command) {
        return fmt::format(
            "{}",
            fmt::join(
                wrap_launch_line(launcher, command, {"@"}, environment_of_launcher(launcher, command, {})).command,
                " "));
    };
    EXPECT_EQ(
        wrapped({LauncherKind::hydra}, {"mpiexec", "-gpath", "/g", "a", ":", "-path=p", "b", ":", "c", ":", "/d"}),
        "mpiexec -gpath /g @ /g/a : -path=p @ p/b : @ /g/c : @ /d");
    EXPECT_EQ(wrapped({LauncherKind::slurm, 2}, {"env", "PATH=/usr/bin", "srun", "true"}),
              "env PATH=/usr/bin srun --job-name=true @ /usr/bin/true");
}

TEST(SrunLine, IsReadAsGetoptWouldReadIt) {
    for (const char* line :
         {"srun -n 4 @ a -n 3", "srun -ln1 -N2 @ a", "srun -uJ name --cpu-b=none --mpi pmix @ a",
          "srun -K --exclusive @ a", "srun -K1 --exclusive=user --mem 4G -- @ -a", "srun --time 5 @ a"}) {
        expect_wrapped(LauncherKind::slurm, line);
    }
}

TEST(SrunLine, WithUnknownOptionsOrSeveralPartsIsWrapped) {
    for (const char* line : {"srun --mpibind=off --ear=on @ a", "srun --new -n 2 @ a", "srun --new 4 -n 2 @ /bin/true",
                             "srun --new @ /bin/true 4", "srun --new on @ /bin/true", "srun -Dwork --new @ app 4",
                             "srun --new @ /only/on/nodes", "srun --new /etc/passwd @ /bin/true",
                             "srun -n1 @ a x : -n2 @ b", "srun -n1 : -n2 @ b", "srun --het-group 0,1 @ a"}) {
        expect_wrapped(LauncherKind::slurm, line);
    }
}

TEST(AnyLine, NeverHasTheValueOfAnUnknownOptionTakenForTheProgram) {
    const char* const values[] = {"4", "on", "yes", "/bin/sh", "/etc/passwd", "new/file", "a=b", "-5"};
    const char* const arguments[] = {"4", "/bin/sh", "-n", "out/file", "--", "input"};
    std::mt19937 random(21);
    int wrapped = 0;
    for (int round = 0; round < 3000; ++round) {
        const bool is_hydra = round % 2;
        Command command{"launcher"};
        while (random() % 3) {
            command.emplace_back(random() % 2 ? "--new" : "-n");
            for (size_t count = command.back() == "-n" ? 1 : random() % (2 + is_hydra); count > 0; --count)
                command.emplace_back(values[random() % std::size(values)]);
        }
        const size_t program = command.size();
        command.emplace_back("/bin/true");
        while (random() % 2) command.emplace_back(arguments[random() % std::size(arguments)]);
        const LaunchLine line =
            wrap_launch_line({is_hydra ? LauncherKind::hydra : LauncherKind::slurm}, command, {"@"}, named_job);
        if (line.obstacle.empty()) command.insert(command.begin() + program, "@");
        wrapped += line.obstacle.empty();
        ASSERT_EQ(line.command, command);
    }
    EXPECT_GT(wrapped, 2000);
}

TEST(SrunLine, ThatCannotBeWrappedSafelyIsLeftAlone) {
    for (const char* line :
         {"srun --multi-prog jobs", "srun --multi jobs", "srun --bcast a", "srun --container-image=x a",
          "srun --cpu 4 a", "srun -Y a", "srun --new /bin/sh -n 2 /bin/true", "srun --new yes ./not-built",
          "srun --chdir=work --new app test", "srun -Dwork --new yes app", "srun --new on-nodes test",
          "srun --new 4 /only/on/nodes", "srun --new /new/folder /bin/true"}) {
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
            wrap_launch_line({round % 2 ? LauncherKind::hydra : LauncherKind::slurm}, command, {"@"}, named_job)
                .command;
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

TEST(HydraLine, IsNotPushedPastItsLimitOfWords) {
    const auto obstacle = [](size_t arguments) {
        Command command(arguments + 2, "a");
        return wrap_launch_line({LauncherKind::hydra}, command, Command(10, "@"), {}).obstacle;
    };
    EXPECT_EQ(obstacle(900) + obstacle(5000), "");
    EXPECT_NE(obstacle(990), "");
}

class BehindAPrefix : public InTemporaryFolder {
protected:
    BehindAPrefix() {
        for (const char* path : {"bin/env", "bin/time", "bin/salloc", "bin/numactl", "bin/ionice", "bin/test",
                                 "bin/srun", "bin/mpirun", "bin/ompi_info", "mpich/mpirun", "mpich/mpiexec.hydra"}) {
            const auto file = std::filesystem::path(folder) / path;
            std::filesystem::create_directories(file.parent_path());
            std::ofstream(file).put('\n');
            std::filesystem::permissions(file, std::filesystem::perms::owner_all);
        }
    }

    static Command words_of(std::string_view line) {
        const std::vector<std::string_view> words = split(line, ' ');
        return {words.begin(), words.end()};
    }

    LauncherKind kind_in(std::string_view line) const { return find_launcher(words_of(line), environment).kind; }

    const Environment environment{{"PATH", folder + "/bin"}};
};

TEST_F(BehindAPrefix, AnOptionsValueIsNotTakenForTheProgram) {
    for (const char* line : {"salloc -J test -n2 srun a", "salloc -Qp test --account test srun a", "env -u test srun a",
                             "time -o test ionice -c3 srun a", "time -o mpirun srun a"})
        EXPECT_EQ(kind_in(line), LauncherKind::slurm) << line;
}

TEST_F(BehindAPrefix, AProgramsArgumentIsNotTakenForTheLauncher) {
    for (const char* line : {"time -v test srun", "salloc -Q test srun", "salloc -Jx test srun", "salloc -J srun",
                             "env A=1 test srun", "test srun", "absent srun"})
        EXPECT_EQ(kind_in(line), LauncherKind::none) << line;
}

TEST_F(BehindAPrefix, TheLauncherIsTheOneInThePathThatOnlyEnvChanges) {
    EXPECT_EQ(kind_in("env mpirun"), LauncherKind::open_mpi);
    EXPECT_EQ(kind_in("env PATH=" + folder + "/mpich mpirun"), LauncherKind::hydra);
    const Command interleaved = words_of("env numactl -i all salloc --comment=a srun");
    const Launcher srun = find_launcher(interleaved, environment);
    EXPECT_EQ(srun.position, 6);
    EXPECT_EQ(environment_of_launcher(srun, interleaved, environment), environment);
}

TEST(OpenMpiLine, ThatReplacesTheHookIsNoticed) {
    for (const Command& command : {Command{"mpirun", "--mca", "orte_fork_agent", "env", "a"},
                                   Command{"mpirun", "--runtime-options", "timeout=9,exec-agent=env", "a"}})
        EXPECT_NE(wrap_launch_line({LauncherKind::open_mpi}, command, {"@"}, {}).obstacle, "");
}

using Hooks = InTemporaryFolder;

TEST_F(Hooks, KeepTheUsersOwnBehindOursAndGiveItBack) {
    const char *version_4 = "OMPI_MCA_orte_fork_agent", *version_5 = "PRTE_MCA_odls_base_exec_agent";
    const Command words = words_for_hook("/opt/jm", {.run = "a"}, false);
    const Environment earlier =
        hooks_with(words_for_hook("/opt/other", {.run = "b"}, true), {{version_4, "tool -- -q"}});
    const Environment variables = hooks_with(words, earlier);
    EXPECT_EQ(variables.at(version_4), fmt::format("{} tool -- -q", fmt::join(words, " ")));
    EXPECT_EQ(variables.at(version_5), fmt::format("{}", fmt::join(words, " ")));
    // Open MPI passes the value through a remote shell of any kind, in double quotes.
    for (const std::string& word : words) EXPECT_EQ(word.find_first_of(" \n\"$`!"), std::string::npos) << word;
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    remove_hooks();
    EXPECT_STREQ(getenv(version_4), "tool -- -q");
    EXPECT_EQ(getenv(version_5), nullptr);
    unsetenv(version_4);
}

TEST_F(Hooks, TakeOverTheUsersOwnFromAParameterFile) {
    std::filesystem::create_directory(folder + "/.openmpi");
    std::ofstream(folder + "/.openmpi/mca-params.conf") << "# orte_fork_agent = no\r\n orte_fork_agent=env A=1\r\n";
    EXPECT_EQ(hooks_with({"ours"}, {{"HOME", folder}}).at("OMPI_MCA_orte_fork_agent"), "ours env A=1");
}

}  // namespace
}  // namespace jobmeter
