#include "launcher/restore.hpp"

#include "agent/privileged/controls.hpp"
#include "launcher/own_job.hpp"
#include "launcher/say.hpp"

namespace jobmeter {
namespace {

// A file is empty once its setting is restored.
std::vector<std::string> changed_settings() {
    Kernel kernel;
    const std::string prefix = saved_prefix(kernel);
    std::vector<std::string> changed;
    for (const std::string& name : kernel.list(saved_folder)) {
        std::error_code ignored;
        if (name.starts_with(prefix) &&
            !std::filesystem::is_empty(std::filesystem::path(saved_folder) / name, ignored)) {
            changed.push_back(name.substr(prefix.size()));
        }
    }
    return changed;
}

}  // namespace

void restore_settings() {
    if (geteuid() != 0) throw Error("only root can see what was saved", "run it as root, as an epilog does");
    const std::vector<std::string> before = changed_settings();
    if (before.empty()) return;
    // Every agent starts by restoring what no running job holds.
    const OwnJob job({}, {"doctor", "--load", "rest"});
    const std::vector<std::string> left = changed_settings();
    if (left.size() < before.size())
        say(fmt::format("restored {} of the {} changed settings", before.size() - left.size(), before.size()));
    if (!left.empty()) say(fmt::format("held by a running job, or not writable: {}", fmt::join(left, ", ")));
}

}  // namespace jobmeter
