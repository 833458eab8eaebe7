#include "launcher/node/script_launches.hpp"

#include <algorithm>
#include <utility>

namespace jobmeter {

using Kind = ScriptProcess::Kind;

ScriptLaunches::Notes ScriptLaunches::see(const Family& family, const std::function<ScriptProcess(pid_t)>& describe) {
    Notes notes;
    std::set<pid_t> known;
    for (const auto& [pid, parent] : family) {
        if (known_.contains(pid) || known.contains(parent)) {
            known.insert(pid);
            continue;
        }
        ScriptProcess process = describe(pid);
        if (process.kind == Kind::other) continue;
        known.insert(pid);
        notes.push_back({process.kind == Kind::remote_shell ? "remote_command"
                         : process.kind == Kind::launcher   ? "launch_without_ranks"
                                                            : "launcher_bypassed",
                         process.name});
        if (process.kind != Kind::remote_shell) unexplained_[pid] = std::move(process);
    }
    known_ = std::move(known);
    return notes;
}

ScriptLaunches::Notes ScriptLaunches::ranks_came(const std::vector<pid_t>& ancestors,
                                                 const std::function<bool(pid_t)>& is_running) {
    const auto is_ancestor = [&](const auto& launch) { return std::ranges::count(ancestors, launch.first) > 0; };
    // srun's ranks descend from a daemon, so then any running launcher may be theirs.
    if (std::erase_if(unexplained_, is_ancestor) == 0)
        std::erase_if(unexplained_, [&](const auto& launch) { return is_running(launch.first); });
    return script_ended();
}

void ScriptLaunches::launch_joined(const Family& family, const std::function<ScriptProcess(pid_t)>& describe) {
    see(family, describe);
    unexplained_.clear();
}

ScriptLaunches::Notes ScriptLaunches::script_ended() {
    Notes notes;
    for (const auto& [pid, launcher] : std::exchange(unexplained_, {})) {
        has_launched_elsewhere_ = true;
        if (launcher.kind == Kind::launcher_without_wrapper) notes.push_back({"unwrapped_launch", launcher.name});
    }
    return notes;
}

}  // namespace jobmeter
