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
    Intent intent{.uncore = request.uncore};
    for (const Quantity& quantity : access.quantities) {
        if (quantity.sources.empty() || quantity.sources[0].route != Route::msr) continue;
        intent.clock_by_msr |= quantity.is_uncore_clock;
        if (quantity.is_mesh) intent.chas_by_msr = access.die->chas;
    }
    return intent;
}

[[noreturn]] void open_then_serve(const AgentRequest& request) {
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    Kernel kernel;
    const Socket socket = own_socket(kernel);
    SocketAccess access = open_socket(kernel, socket);
    const Refusal events_refusal = refusal_by_policy(policy_path, real_caller(), "events");
    if (!events_refusal) open_requested(kernel, socket, request, events_refusal, access);
    Keeper keeper(kernel, socket, intent_of(access, request));

    drop_privilege();
    if (events_refusal) open_requested(kernel, socket, request, events_refusal, access);
    serve_leader(kernel, socket, std::move(access), std::move(keeper));
}

int print_frequency_obstacles() {
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    Kernel kernel;
    const std::vector<Obstacle> obstacles = frequency_obstacles(kernel, own_socket(kernel));
    drop_privilege();
    std::string text = check_argument;
    for (const Obstacle& obstacle : obstacles) text += '\n' + obstacle.reason + '\n' + obstacle.remedy;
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
    if (argc == 2 && argv[1] == std::string_view(jobmeter::check_argument))
        return jobmeter::print_frequency_obstacles();
    if (argc == 2 && argv[1] == std::string_view(jobmeter::restore_argument)) return jobmeter::restore();
    const auto request = jobmeter::parse_arguments(std::vector<std::string>(argv + (argc > 0), argv + argc));
    if (request && !isatty(STDIN_FILENO)) jobmeter::open_then_serve(*request);
    std::puts("jobmeter-agent " JOBMETER_VERSION ": jobmeter starts this program itself. Try 'jobmeter doctor'.");
    return 2;
}
