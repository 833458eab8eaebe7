// --mpi and --likwid: has the dynamic loader put jobmeter's libraries ahead of the program's own.
#pragma once

#include "launcher/settings.hpp"

namespace jobmeter {

// Changes this process's environment. What cannot be preloaded is left out, and a rank that `speaks` says why.
void preload_libraries(const Settings& settings, const std::string& program, bool speaks);

}  // namespace jobmeter
