// Decides how the outer form gets its wrapper in front of every rank.
#pragma once

#include "launcher/process/host.hpp"

namespace jobmeter {

enum class LauncherKind {
    none,      // a serial program, or a script
    open_mpi,  // has a hook
    hydra,     // these two get the wrapper inserted before each program
    slurm,
    remote_shell,  // or a batch system: the work is done elsewhere
    other,
};

// By the name of the file that `program` leads to, since mpirun and mpiexec may be anyone's.
LauncherKind launcher_at(const std::filesystem::path& program);

// Of a program that starts ranks, and of one that only has work done elsewhere.
bool is_launcher_name(std::string_view name);
bool is_remote_shell_name(std::string_view name);

struct Launcher {
    LauncherKind kind = LauncherKind::none;
    size_t position = 0;  // in the command
};

// The command's first word, or the launcher behind a prefix such as `env A=1` or `time`.
Launcher find_launcher(const Command& command, Environment environment);

// With what a prefix such as `env -i PATH=/bin` does to it.
Environment environment_of_launcher(Launcher launcher, const Command& command, Environment environment);

struct LaunchLine {
    Command command;
    std::string obstacle;  // why it was left unchanged, although its ranks will not be measured
};

// Inserts the wrapper only where it is certain which word is the program.
LaunchLine wrap_launch_line(Launcher launcher, const Command& command, const Command& wrapper,
                            const Environment& environment);

}  // namespace jobmeter
