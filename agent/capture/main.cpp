// jobmeter-capture, which `jobmeter doctor --capture` starts. It is never given privilege.
#include <cstdio>

#include "agent/capture/survey.hpp"

int main() try {
    constexpr unsigned patience_s = 60;  // a read of a register may block for ever
    alarm(patience_s);
    jobmeter::Kernel kernel;
    return std::puts(jobmeter::capture_sockets(kernel).dump().c_str()) < 0;
} catch (const std::exception& failure) {
    std::fprintf(stderr, "jobmeter-capture: %s\n", failure.what());
    return 1;
}
