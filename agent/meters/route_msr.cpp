#include <fcntl.h>
#include <fmt/format.h>

#include <cerrno>

#include "agent/meters/routes.hpp"

namespace jobmeter {

// An access interrupts that CPU. The job's last one is the least likely to hold a rank, and is not another job's.
std::string msr_device(Kernel& kernel, const CpuSet& die) {
    const CpuSet own = intersection(kernel.affinity(0), die);
    return fmt::format("/dev/cpu/{}/msr", !own.empty() ? *own.rbegin() : die.empty() ? 0 : *die.rbegin());
}

Attempt open_registers(Kernel& kernel, const Socket& socket, std::uint32_t address, int bits) {
    const std::uint64_t range = std::uint64_t{1} << bits;
    Source source{.route = Route::msr, .mask = range - 1, .range = range};
    for (const auto& [id, die] : socket.dies) {
        Opened opened = kernel.open(msr_device(kernel, die), O_RDONLY);
        if (opened.error == EACCES || opened.error == EPERM) {
            return Obstacle{"the agent may not read MSRs",
                            capability_remedy(kernel, "cap_sys_rawio,cap_dac_read_search"), true};
        }
        if (!opened.fd) return Obstacle{"there is no MSR device", "ask an administrator to run: modprobe msr"};
        source.gauges.push_back({.fd = std::move(opened.fd), .address = address});
    }
    return source;
}

}  // namespace jobmeter
