// `jobmeter run`: starts the user's launch line, waits for it, and merges the records.
#pragma once

#include "launcher/host.hpp"
#include "launcher/settings.hpp"

namespace jobmeter {

struct RunRequest {
    Settings settings;  // an empty folder asks for a new one
    Command command;
    bool no_shared_fs = false;
    bool is_quiet = false;  // no summary
};

// Ends as the job did. Throws Error only before anything has started.
[[noreturn]] void run_job(RunRequest request);

}  // namespace jobmeter
