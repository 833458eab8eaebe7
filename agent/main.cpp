// jobmeter-agent. Only agent/privileged, agent/meters and what they use of common/ run with privilege. Until the drop
// it has one thread, and takes nothing from its caller but the arguments of request.hpp.
#include <sys/prctl.h>

#include <cstdio>

#include "agent/meters/routes.hpp"
#include "agent/privileged/drop.hpp"
#include "agent/privileged/keeper.hpp"
#include "agent/privileged/policy.hpp"
#include "agent/privileged/restore.hpp"
#include "agent/sampling/agent.hpp"
#include "common/output/say.hpp"

namespace jobmeter {
namespace {

Intent intent_of(const SocketAccess& access, const AgentRequest& request) {
    Intent intent{.held = request.held};
    for (const CounterSet& set : access.counter_sets) {
        if (set.sources.empty() || !set.sources[0].meter->needs_programming) continue;
        intent.clock_by_msr |= set.is_clock;
        if (set.is_mesh) intent.chas_by_msr = access.die->chas;
    }
    return intent;
}

[[noreturn]] void open_then_serve(const AgentRequest& request) {
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    Kernel kernel;
    const Socket socket = own_socket(kernel);
    SocketAccess access = open_socket(kernel, socket);
    access.limits_readers = open_limits_readers(kernel, socket, request.held);
    const Refusal events_refusal = refusal_by_policy(policy_path, real_caller(), events_right);
    if (!events_refusal) open_requested(kernel, socket, request, events_refusal, access);
    Keeper keeper(kernel, socket, intent_of(access, request));

    drop_privilege();
    if (events_refusal) open_requested(kernel, socket, request, events_refusal, access);
    serve_leader(kernel, socket, std::move(access), std::move(keeper));
}

int print_obstacles(const Control& control) {
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    Kernel kernel;
    const std::vector<Obstacle> obstacles = obstacles_to_holding(control, kernel, own_socket(kernel));
    drop_privilege();
    std::string text = check_argument;
    for (const Obstacle& obstacle : obstacles)
        text += '\n' + std::string(cause_name(obstacle.cause)) + '\n' + obstacle.reason + '\n' + obstacle.remedy;
    return write(STDOUT_FILENO, text.data(), text.size()) < 0;
}

int restore() {
    try {
        restore_settings();
        return 0;
    } catch (const Error& error) {
        say(error);
        return 1;
    }
}

}  // namespace
}  // namespace jobmeter

int main(int argc, char** argv) {
    if (argc == 3 && argv[1] == std::string_view(jobmeter::check_argument)) {
        if (const auto* control = jobmeter::find_control(argv[2])) return jobmeter::print_obstacles(*control);
    }
    if (argc == 2 && argv[1] == std::string_view(jobmeter::restore_argument)) return jobmeter::restore();
    const auto request = jobmeter::parse_arguments(std::vector<std::string>(argv + (argc > 0), argv + argc));
    if (request && !isatty(STDIN_FILENO)) jobmeter::open_then_serve(*request);
    std::puts("jobmeter-agent " JOBMETER_VERSION ": jobmeter starts this program itself. Try 'jobmeter doctor'.");
    return 2;
}
