// The files that belong to the running `jobmeter`. PALS, aprun and `srun --bcast` start a copy of it, far from them.
#pragma once

#include <filesystem>

namespace jobmeter {

constexpr const char* agent_file = "libexec/jobmeter/jobmeter-agent";

// The folder that holds bin, lib and libexec.
std::filesystem::path installation();
std::filesystem::path installed(std::string_view relative);

// Where a copy is to look first.
void suggest_installation(const std::filesystem::path& folder);

}  // namespace jobmeter
