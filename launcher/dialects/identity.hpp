// Which rank of which job a process is, by what its launcher put in its environment.
#pragma once

#include "common/os/kernel.hpp"
#include "common/protocol/messages.hpp"
#include "launcher/process/host.hpp"

namespace jobmeter {

struct Identity {
    World world;  // its id is the same on every node
    int rank = 0;
    int local_size = 0;          // 0: unknown
    bool id_may_repeat = false;  // another launch may have the same

    std::string label() const { return world.id + "/" + std::to_string(rank); }
};

// Empty for a process that no known launcher started.
std::optional<Identity> identify_rank(Kernel& kernel, pid_t pid, const Environment& environment);

// The launcher's process that started this rank, through any scripts. 0 if it is outside the PID namespace.
pid_t launch_daemon_of(Kernel& kernel, pid_t pid, const Environment& environment);

// As in a batch job that a rank has submitted: the nearest daemon above it is one that starts batch scripts.
bool has_only_inherited_its_rank(Kernel& kernel, pid_t pid);

// Whether a process of this name starts ranks directly.
bool is_launch_daemon(std::string_view name);

// What the rank's launcher gives where it cannot start the program, for this errno.
int status_without_program(const Identity& identity, int error);

// For the report's steps: the command of rank 0, cut to fit in a message, and nothing for another rank.
Command command_to_tell(const Identity& identity, const Command& command);

// Rank 0 of 1, unless it turns out to start ranks itself.
Identity lone_process();

}  // namespace jobmeter
