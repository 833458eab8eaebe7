// What a script has launched, judged from its processes as they are seen from time to time. It calls no system, so a
// test can drive it.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <set>

#include "common/protocol/messages.hpp"

namespace jobmeter {

struct ScriptProcess {
    enum class Kind { other, remote_shell, launcher, launcher_without_wrapper };

    Kind kind = Kind::other;
    std::string name;
};

// Those functions that return notes return what the record is to say.
class ScriptLaunches {
public:
    using Notes = std::vector<message::Note>;
    // Pairs of a process and its parent, with parents first.
    using Family = std::vector<std::pair<pid_t, pid_t>>;

    // `describe` is asked only about processes that are outside all known launches.
    Notes see(const Family& family, const std::function<ScriptProcess(pid_t)>& describe);

    // The first of some measured ranks has come, with these ancestors, while these launchers still run.
    Notes ranks_came(const std::vector<pid_t>& ancestors, const std::function<bool(pid_t)>& is_running);
    // The first rank of a launch has come while the script rests. Launchers that are first seen now count as its own.
    // Once the ranks have ended that could not be said, as the script may have gone on to its next launcher.
    void launch_joined(const Family& family, const std::function<ScriptProcess(pid_t)>& describe);
    Notes script_ended();

    // Whether a launcher has run without ranks on this node.
    bool has_launched_elsewhere() const { return has_launched_elsewhere_ || !unexplained_.empty(); }

private:
    std::set<pid_t> known_;                       // launchers and remote shells, with their descendants
    std::map<pid_t, ScriptProcess> unexplained_;  // launchers whose ranks have not come
    bool has_launched_elsewhere_ = false;
};

}  // namespace jobmeter
