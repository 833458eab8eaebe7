#include <fcntl.h>
#include <fmt/format.h>

#include <cerrno>

#include "agent/privileged/routes.hpp"

namespace jobmeter {

std::string msr_device(const CpuSet& die) { return fmt::format("/dev/cpu/{}/msr", die.empty() ? 0 : *die.begin()); }

Attempt open_registers(Kernel& kernel, const Socket& socket, std::uint32_t address, int bits) {
    const std::uint64_t range = std::uint64_t{1} << bits;
    Source source{.route = Route::msr, .mask = range - 1, .range = range};
    for (const auto& [id, die] : socket.dies) {
        Opened opened = kernel.open(msr_device(die), O_RDONLY);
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
