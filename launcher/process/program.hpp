// Finds and starts the user's program as its launcher would have.
#pragma once

#include <optional>

#include "common/os/error.hpp"
#include "launcher/process/host.hpp"

namespace jobmeter {

// What a shell gives for these.
constexpr int cannot_execute_status = 126, not_found_status = 127;

bool is_program(const std::string& path);

// Open MPI and Slurm also look in the working directory, which `launcher` decides.
std::optional<std::string> find_program(const std::string& name, std::string_view launcher,
                                        const Environment& environment);

// The dynamic loader that an ELF program names: "" for a static or a 32-bit one, and nothing for any other file.
std::optional<std::string> interpreter_of(const std::string& program);

// Directly, and by a name that starts so.
bool is_linked_with(const std::string& program, std::string_view library);
// Of the libraries and symbols that it shares with others, each with a zero after it.
std::string dynamic_names_of(const std::string& program);

Error program_not_found(const std::string& name);
Error cannot_run(const std::string& path, int error);

[[noreturn]] void exec_program(const std::string& path, const Command& command);

}  // namespace jobmeter
