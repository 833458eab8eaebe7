// `jobmeter run`: starts the user's launch line, waits for it, and merges the records.
#pragma once

#include "launcher/options/settings.hpp"
#include "launcher/process/host.hpp"

namespace jobmeter {

struct RunRequest {
    Settings settings;  // an empty folder asks for a new one
    Command command;
    bool no_shared_fs = false;
    bool is_quiet = false;    // no summary
    bool is_own_job = false;  // a load of jobmeter's own, which is no rank of a job around it
};

// Whether this process is a rank, so that its own `run` would claim the whole socket, or the same folder as the others.
bool is_below_a_launcher(const Command& command);

// Ends as the job did. Throws Error only before anything has started.
[[noreturn]] void run_job(RunRequest request);

}  // namespace jobmeter
