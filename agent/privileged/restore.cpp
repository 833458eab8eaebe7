#include "agent/privileged/restore.hpp"

#include <algorithm>

#include "agent/privileged/actions.hpp"
#include "agent/privileged/policy.hpp"
#include "common/output/say.hpp"

namespace jobmeter {
namespace {

// On every socket, as an epilog's cpuset may lack the one that the job had. Returns the first failure.
Refusal restore_sockets(Kernel& kernel, const std::string& folder, const std::vector<SavedFolder::Change>& changes) {
    Refusal failure;
    for (CpuSet left = kernel.read_cpus("/sys/devices/system/cpu/online"); !left.empty();) {
        const Socket socket = socket_of(kernel, left.extract(left.begin()).value());
        for (const int cpu : socket.cpus) left.erase(cpu);
        Actions actions(kernel, socket, {.restores_all_cpus = true}, folder);
        const Refusal refusal = actions.writer().restore();
        const std::string prefix = fmt::format("socket{}.", socket.package);
        for (const SavedFolder::Change& change : changes) {
            if (failure || change.is_held || !change.name.starts_with(prefix)) continue;
            failure = refusal ? refusal : actions.writer().obstacle_to(change.name.substr(prefix.size()));
        }
    }
    return failure;
}

// The core frequency has a setting for each CPU.
std::string first_few(const std::vector<std::string>& names) {
    const size_t shown = std::min<size_t>(names.size(), 4);
    return fmt::format("{}{}", fmt::join(names.begin(), names.begin() + static_cast<std::ptrdiff_t>(shown), ", "),
                       shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

}  // namespace

void restore_settings() {
    Kernel kernel;
    if (getuid() != 0 && !writes_with_own_rights(kernel, own_socket(kernel)))
        throw Error("only root can see what was saved", "run it as root, as an epilog does");
    const SavedFolder folder(kernel, getuid() == 0 ? saved_folder : own_saved_folder());
    if (const Opened opened = kernel.open(folder.path(), 0); !opened.fd && opened.error != ENOENT) {
        throw Error(fmt::format("{} cannot be read ({})", folder.path(), error_text(opened.error)),
                    fmt::format("run: install -d -m 700 -o {} {}", getuid() == 0 ? "root" : "$USER", folder.path()));
    }
    const std::vector<SavedFolder::Change> before = folder.changes();
    const Refusal failure = before.empty() ? Refusal() : restore_sockets(kernel, folder.path(), before);
    folder.tidy();

    std::vector<std::string> held, failed, files;
    const std::vector<SavedFolder::Change> left = folder.changes();
    for (const SavedFolder::Change& change : left) {
        (change.is_held ? held : failed).push_back(change.name);
        if (!change.is_held) files.push_back(change.path);
    }
    if (left.size() < before.size())
        say(fmt::format("restored {} of the {} changed settings", before.size() - left.size(), before.size()));
    if (!held.empty()) say(fmt::format("left to the running jobs that hold them: {}", first_few(held)));
    if (failed.empty()) return;
    const Obstacle cause = failure.value_or(
        Obstacle{"what was saved cannot be read, or does not fit this node",
                 fmt::format("reboot, or set the hardware by hand and remove {}", fmt::join(files, " ")), Cause::lost});
    throw Error(fmt::format("cannot restore {}: {}", first_few(failed), cause.reason), cause.remedy);
}

}  // namespace jobmeter
