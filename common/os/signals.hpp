// What a signal says of the death of a process. The numbers are the same on x86-64 and Arm.
#pragma once

#include <csignal>

namespace jobmeter {

// The process has brought it on itself.
constexpr bool is_fault_signal(int signal) {
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE || signal == SIGABRT ||
           signal == SIGTRAP || signal == SIGSYS;
}

// Launchers, batch systems and users end a job with it.
constexpr bool is_stop_signal(int signal) {
    return signal == SIGTERM || signal == SIGKILL || signal == SIGINT || signal == SIGHUP;
}

}  // namespace jobmeter
