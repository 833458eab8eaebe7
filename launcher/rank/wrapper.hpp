// `jobmeter exec`: stands in front of a rank, has it measured, and then becomes it. Outside containers it never waits
// for the program, so signals, streams and the exit status are the program's own.
#pragma once

#include "launcher/dialects/identity.hpp"
#include "launcher/options/settings.hpp"

namespace jobmeter {

// For a job that --require, --event or a control stops.
constexpr int refused_status = 125;

[[noreturn]] void wrap_rank(const Settings& settings, const Command& command);

// For a wrapper that a measured script starts itself, with options of its own.
[[noreturn]] void wrap_rank_in_run(Settings run, const Settings& own, const Command& command);

// Starts the rank as if there had been no wrapper.
[[noreturn]] void run_unmeasured(const Command& command);

// The outer form's own command: a serial program, unless it turns out to start ranks.
[[noreturn]] void wrap_provisionally(const Settings& settings, const Command& command);

}  // namespace jobmeter
