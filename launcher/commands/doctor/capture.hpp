// The file of `doctor --capture`: see docs/capture.md.
#pragma once

#include "launcher/commands/own_job.hpp"

namespace jobmeter {

// The core counters that a rank would get: each kind of core's groups, and why the rest is missing.
nlohmann::json survey_cores(Kernel& kernel);

struct Names {
    std::string installation;
    std::vector<std::string> hosts, users;
};
// Takes them out of a document's `host` and `hosts`, and out of its sentences.
void remove_names(nlohmann::json& document, const Names& names);

// `findings` is what `doctor --json` prints.
std::string capture_text(nlohmann::json findings, const OwnJob& known_load);

}  // namespace jobmeter
