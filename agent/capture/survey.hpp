// What `jobmeter doctor --capture` keeps of a socket: it opens every route as an agent would, and reads each a few
// times. It runs with the user's own rights, so it shows nothing that the user could not read anyway.
#pragma once

#include <nlohmann/json.hpp>

#include "common/os/kernel.hpp"

namespace jobmeter {

// Of the socket on which the caller is bound: what each route counted, and why counters are missing.
nlohmann::json survey_socket(Kernel& kernel);

// The `files` and `folders` that describe the node, and its `sockets`, each with its `answers` and `outcome`.
nlohmann::json capture_sockets(Kernel& machine);

}  // namespace jobmeter
