// Open MPI starts every rank through a command that an environment variable names, so its launch line needs no
// change. Versions 4 and 5 each have their own variable, and ignore the other's.
#pragma once

#include "launcher/host.hpp"

namespace jobmeter {

// A hook of the user's own stays, behind ours. No word of `wrapper` may hold a space.
void install_hooks(const Command& wrapper);

// For a rank, which is to have the user's own values again.
void remove_hooks();

// Whether a path survives in a hook, which Open MPI splits at spaces and passes through a remote shell.
bool survives_in_hook(std::string_view path);

}  // namespace jobmeter
