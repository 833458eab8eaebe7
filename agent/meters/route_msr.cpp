#include <fcntl.h>
#include <fmt/format.h>

#include <cerrno>

#include "agent/meters/routes.hpp"

namespace jobmeter {
namespace {

int read_counter(Kernel& kernel, const CounterGroup& group, std::vector<std::uint64_t>& values) {
    if (group.control) {
        std::uint64_t control = 0;
        if (const int error = read_register(kernel, group.fd.get(), group.control->address, control)) return error;
        if (control != group.control->value) return EBUSY;
    }
    return read_register(kernel, group.fd.get(), group.address, values.emplace_back());
}

}  // namespace

const Meter msr_meter{.route = "msr", .read = read_counter, .needs_programming = true};
const Meter msr_safe_meter{.route = "msr-safe", .read = read_counter, .needs_programming = true};

int register_error(ssize_t moved) {
    return moved == sizeof(std::uint64_t) ? 0 : moved < 0 ? static_cast<int>(-moved) : EIO;
}

int read_register(Kernel& kernel, int device, std::uint32_t address, std::uint64_t& value) {
    return register_error(kernel.read_at(device, &value, sizeof value, address));
}

// An access interrupts that CPU. The job's last one is the least likely to hold a rank, and is not another job's.
MsrDevice open_msr_device(Kernel& kernel, const CpuSet& cpus, int flags) {
    const CpuSet own = intersection(kernel.affinity(0), cpus);
    const int cpu = !own.empty() ? *own.rbegin() : cpus.empty() ? 0 : *cpus.rbegin();
    Opened raw = kernel.open(fmt::format("/dev/cpu/{}/msr", cpu), flags);
    if (raw.fd) return {std::move(raw)};
    Opened safe = kernel.open(fmt::format("/dev/cpu/{}/msr_safe", cpu), flags);
    if (safe.fd || (raw.error == ENOENT && safe.error != ENOENT)) return {std::move(safe), true};
    return {std::move(raw)};
}

Obstacle no_access_to_msr_safe() {
    return {"msr-safe's device is closed to this user",
            "ask an administrator to add you to the group of /dev/cpu/*/msr_safe", Cause::denied};
}

Attempt open_registers(Kernel& kernel, const Socket& socket, std::uint32_t address, int bits) {
    const std::uint64_t range = std::uint64_t{1} << bits;
    Source source{.meter = &msr_meter, .mask = range - 1, .range = range};
    for (const auto& [id, die] : socket.dies) {
        MsrDevice opened = open_msr_device(kernel, die, O_RDONLY);
        if (opened.is_safe && !opened.fd) return no_access_to_msr_safe();
        if (opened.is_safe) source.meter = &msr_safe_meter;
        if (opened.error == EACCES || opened.error == EPERM) {
            return Obstacle{"the agent may not read MSRs",
                            capability_remedy(kernel, "cap_sys_rawio,cap_dac_read_search"), Cause::denied};
        }
        if (!opened.fd)
            return Obstacle{"there is no MSR device", "ask an administrator to run: modprobe msr", Cause::unsupported};
        source.groups.push_back({.fd = std::move(opened.fd), .address = address});
    }
    return source;
}

}  // namespace jobmeter
