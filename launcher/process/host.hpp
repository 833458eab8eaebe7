// Facts about this process and the node on which it runs.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace jobmeter {

using Command = std::vector<std::string>;
using Environment = std::map<std::string, std::string, std::less<>>;

// Points into the command.
std::vector<char*> as_argv(const Command& command);

Environment own_environment();
// Empty if it is not set.
std::string value_of(const Environment& environment, std::string_view name);
// From /proc/PID/environ.
Environment parse_environment(std::string_view entries);

std::string host_name();

// The running `jobmeter`.
std::filesystem::path own_executable();

// Names the set of processes that this one's pids refer to.
std::string own_pid_namespace();
bool is_in_pid_container();

std::string random_hex(size_t digits);
// 16 digits. For names that must agree between processes; not for secrets.
std::string hash_hex(std::string_view text);

// Letters, digits, '.', '_' and '-' stay, and anything else becomes '_'.
std::string as_file_name(std::string_view text);

// Throws Error on a kernel older than 4.18.
void require_supported_kernel(std::string_view release);

}  // namespace jobmeter
