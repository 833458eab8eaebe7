// The words that put the wrapper in front of a rank, and Open MPI's hooks, which take them from an environment
// variable, so that its launch line needs no change. Versions 4 and 5 each have their own, and ignore the other's.
#pragma once

#include "launcher/options/settings.hpp"
#include "launcher/process/host.hpp"

namespace jobmeter {

// Where jobmeter is missing on a node, or cannot load there, these words run the program as it is, or fail if the
// settings are binding. See starter.c.
Command words_for_launch_line(const std::filesystem::path& installation, const Settings& settings);
// The same without anything that a remote shell would change.
Command words_for_hook(const std::filesystem::path& installation, const Settings& settings, bool fails_without);

// The variables that make Open MPI use these words. A hook of the user's own, from this environment or from Open MPI's
// parameter files, stays behind them.
Environment hooks_with(const Command& words, const Environment& environment);

// The parameter by which a launch line sets a hook itself, and so overrides those variables; or empty.
std::string hook_replaced_by(const Command& command);

// For a rank, which is to have the user's own values again.
void remove_hooks();

// For a wrapper that these words have started: see starter.h.
void reveal_what_the_starter_hid();

// Whether a path survives in these words, which Open MPI splits at spaces and passes through a remote shell.
bool survives_in_hook(std::string_view path);

}  // namespace jobmeter
