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

ScriptProcess Script::describe(pid_t descendant) const {
    using Kind = ScriptProcess::Kind;
    std::string name = name_of(*kernel_, descendant);
    if (is_remote_shell_name(name)) return {Kind::remote_shell, name};
    const Command words = name == "jobmeter" ? command_of(*kernel_, descendant) : Command();
    if (descendant != pid() && words.size() > 1 && words[1] == "run") return {Kind::remote_shell, "jobmeter run"};
    if (!is_launcher_name(name)) name = rank_of(descendant).value_or(Identity{}).world.launcher;
    if (name.empty()) return {};
    // Its ranks may all be on other nodes, so the line is the only sign of whether they have the wrapper.
    const bool has_hook = launcher_at(proc_file(descendant, "exe")) == LauncherKind::open_mpi;
    const std::string line = kernel_->read_text(proc_file(descendant, "cmdline")).value_or("");
    const bool lacks_wrapper = !line.empty() && line.find(std::string_view("jobmeter\0exec", 13)) == std::string::npos;
    return {!has_hook && lacks_wrapper ? Kind::launcher_without_wrapper : Kind::launcher, name};
}

ScriptLaunches::Family Script::family() const {
    ScriptLaunches::Family members{{pid(), 0}};  // a shell executes its last command in its own place
    for (const pid_t member : descendants_of(*kernel_, pid()))
        members.emplace_back(member, status_of(*kernel_, member).value_or(ProcessStatus{}).parent);
    return members;
}

ScriptLaunches::Notes Script::look_for_launchers() {
    return launches_.see(family(), std::bind_front(&Script::describe, this));
}

ScriptLaunches::Notes Script::ranks_came(pid_t first) {
    // Its own launcher may have started since the last look.
    look_for_launchers();
    std::vector<pid_t> line = ancestors_of(*kernel_, first);
    line.push_back(first);
    return launches_.ranks_came(line, [this](pid_t pid) { return !unique_name_of(*kernel_, pid).empty(); });
}

void Script::launch_joined() { launches_.launch_joined(family(), std::bind_front(&Script::describe, this)); }

}  // namespace jobmeter
