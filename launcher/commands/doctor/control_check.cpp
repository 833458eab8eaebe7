#include "launcher/commands/doctor/control_check.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include "common/os/kernel.hpp"
#include "common/protocol/channel.hpp"
#include "common/protocol/request.hpp"
#include "launcher/dialects/batch_controls.hpp"
#include "launcher/process/host.hpp"
#include "launcher/process/installation.hpp"

namespace jobmeter {

std::vector<Obstacle> ask_for_obstacles(const Control& control, bool node_agent_is_passed_over) {
    const bool takes_node_agent = !node_agent_is_passed_over && access(JOBMETER_NODE_AGENT, X_OK) == 0;
    const Command command{takes_node_agent ? JOBMETER_NODE_AGENT : installed(agent_file), check_argument, control.name};
    auto [near_end, far_end] = socket_pair();
    const pid_t agent = fork();
    if (agent == 0) {
        char* const no_environment[] = {nullptr};
        dup2(far_end.get(), STDOUT_FILENO);
        execve(command[0].c_str(), as_argv(command).data(), no_environment);
        _exit(1);
    }
    far_end.reset();
    std::string answer(1 << 16, '\0');
    answer.resize(std::max<ssize_t>(Kernel().read(near_end.get(), answer.data(), answer.size()), 0));
    if (agent > 0) waitpid(agent, nullptr, 0);

    const std::vector<std::string_view> lines = split(answer, '\n');
    if (lines.empty() || lines[0] != check_argument)
        return {{fmt::format("the agent {} does not say what it may do", command[0]), "install it again"}};
    std::vector<Obstacle> obstacles;
    for (size_t at = 1; at + 2 < lines.size(); at += 3) {
        Obstacle& obstacle = obstacles.emplace_back(
            Obstacle{std::string(lines[at + 1]), std::string(lines[at + 2]), cause_named(lines[at])});
        if (at == 1) obstacle.remedy = batch_remedy(own_environment(), control, {}, obstacle.cause) + obstacle.remedy;
    }
    return obstacles;
}

}  // namespace jobmeter
