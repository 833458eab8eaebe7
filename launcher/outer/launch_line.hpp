// Decides how the outer form gets its wrapper in front of every rank.
#pragma once

#include "launcher/host.hpp"

namespace jobmeter {

enum class LauncherKind {
    none,      // a serial program, or a script
    open_mpi,  // has a hook
    hydra,     // these two get the wrapper inserted before each program
    slurm,
    other,
};

// By the name of the file that `program` leads to, since mpirun and mpiexec may be anyone's.
LauncherKind launcher_at(const std::filesystem::path& program);

bool is_launcher_name(std::string_view name);

struct LaunchLine {
    Command command;
    std::string obstacle;  // why it was left unchanged, although its ranks will not be measured
};

// Inserts the wrapper only where every option is known, and so where each program starts.
LaunchLine wrap_launch_line(LauncherKind kind, const Command& command, const Command& wrapper);

}  // namespace jobmeter
