// jobmeter-agent. This folder is all that runs with privilege, beside agent/hardware and agent/base. Until the drop
// it has one thread, and reads nothing from its caller: no argument, no environment and no message.
#include <sys/prctl.h>

#include <algorithm>
#include <cstdio>

#include "agent/privileged/drop.hpp"
#include "agent/privileged/keeper.hpp"
#include "agent/privileged/routes.hpp"
#include "agent/sampling/agent.hpp"

namespace jobmeter {
namespace {

bool clock_is_left_to_msr(const std::vector<Quantity>& quantities) {
    return std::any_of(quantities.begin(), quantities.end(), [](const Quantity& quantity) {
        return quantity.is_uncore_clock && !quantity.sources.empty() && quantity.sources[0].route == Route::msr;
    });
}

[[noreturn]] void open_then_serve() {
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    Kernel kernel;
    const Socket socket = own_socket(kernel);
    SocketAccess access = open_socket(kernel, socket);
    Keeper keeper = Keeper::start(kernel, socket, clock_is_left_to_msr(access.quantities));
    drop_privilege();
    serve_leader(kernel, socket, std::move(access), std::move(keeper));
}

}  // namespace
}  // namespace jobmeter

int main(int argc, char**) {
    if (argc == 1 && !isatty(STDIN_FILENO)) jobmeter::open_then_serve();
    std::puts("jobmeter-agent " JOBMETER_VERSION ": jobmeter starts this program itself. Try 'jobmeter doctor'.");
    return 0;
}
