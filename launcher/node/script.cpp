#include "launcher/node/script.hpp"

#include "launcher/dialects/inheritance.hpp"
#include "launcher/dialects/launch_line.hpp"

namespace jobmeter {

Script::Script(Kernel& kernel, Identity identity, pid_t pid, std::string token)
    : kernel_(&kernel), identity_(std::move(identity)), token_(std::move(token)), watch_(kernel, pid) {
    inherited_label_ = label_with(own_environment());
    origin_ = describe_origin(kernel, pid, own_environment());
}

bool Script::is_in_successor(pid_t process) const {
    return is_from_another_job(*kernel_, origin_, environment_of(*kernel_, process));
}

// It may itself run in a Slurm step, whose variables its children inherit.
std::string Script::label_with(const Environment& environment) const {
    return identify_rank(*kernel_, pid(), environment).value_or(Identity{}).label();
}

std::optional<Identity> Script::rank_of(pid_t descendant) const {
    const Environment environment = environment_of(*kernel_, descendant);
    return label_with(environment) == inherited_label_ ? std::nullopt
                                                       : identify_rank(*kernel_, descendant, environment);
}

std::vector<message::Note> Script::look_for_launchers(const std::vector<pid_t>& descendants) {
    std::vector<message::Note> notes;
    std::set<pid_t> known;
    for (const pid_t pid : descendants) {  // parents come first
        const ProcessStatus status = status_of(*kernel_, pid).value_or(ProcessStatus{});
        if (known_.contains(pid) || known.contains(status.parent)) {
            known.insert(pid);
            continue;
        }
        if (is_remote_shell_name(status.name)) {
            known.insert(pid);
            notes.push_back({"remote_command", status.name});
            continue;
        }
        const std::string name =
            is_launcher_name(status.name) ? status.name : rank_of(pid).value_or(Identity{}).world.launcher;
        if (name.empty()) continue;
        known.insert(pid);
        without_local_ranks_.insert(pid);
        notes.push_back({"launcher_bypassed", name});
        // Its ranks may all be on other nodes, so the line is the only sign of whether they have the wrapper.
        const LauncherKind kind = launcher_at(proc_file(pid, "exe"));
        const std::string line = kernel_->read_text(proc_file(pid, "cmdline")).value_or("");
        if (kind != LauncherKind::open_mpi && !line.empty() &&
            line.find(std::string_view("jobmeter\0exec", 13)) == std::string::npos) {
            without_wrapper_[pid] = name;
        }
    }
    known_ = std::move(known);
    return notes;
}

std::vector<message::Note> Script::unwrapped_launches(bool ranks_have_come) {
    const auto is_running = [this](pid_t pid) { return !unique_name_of(*kernel_, pid).empty(); };
    if (ranks_have_come) std::erase_if(without_local_ranks_, is_running);
    std::vector<message::Note> notes;
    for (const auto& [pid, name] : std::exchange(without_wrapper_, {})) {
        if (!ranks_have_come || !is_running(pid)) notes.push_back({"unwrapped_launch", name});
    }
    return notes;
}

void Script::overlook_running_launchers() {
    const std::set<pid_t> before = without_local_ranks_;
    look_for_launchers(descendants_of(*kernel_, pid()));
    without_local_ranks_ = before;
    without_wrapper_.clear();
}

}  // namespace jobmeter
