#include "common/hardware/socket.hpp"

#include <fmt/format.h>

#include "common/hardware/arm_chips.hpp"

namespace jobmeter {
namespace {

std::string topology_file(int cpu, std::string_view name) {
    return fmt::format("/sys/devices/system/cpu/cpu{}/topology/{}", cpu, name);
}

}  // namespace

Socket own_socket(Kernel& kernel) {
    const CpuSet bound = kernel.affinity(0);
    return socket_of(kernel, bound.empty() ? 0 : *bound.begin());
}

Socket socket_of(Kernel& kernel, int cpu_of_it) {
    Socket socket;
    socket.cpu = identify_cpu(kernel);
    socket.chip = find_arm_chip(kernel, socket.cpu);
    socket.package = kernel.read_integer<int>(topology_file(cpu_of_it, "physical_package_id")).value_or(0);
    socket.cpus = kernel.read_cpus(topology_file(cpu_of_it, "core_siblings_list"));
    if (socket.cpus.empty()) socket.cpus = kernel.affinity(0);

    // AMD's chiplets and the tiles that TPMI serves are dies to the kernel, but their counters are the package's.
    const Processor* row = socket.cpu.row;
    if (socket.cpu.vendor == Vendor::intel && !(row && row->energy.perf_overlooks_wraps)) {
        for (CpuSet left = socket.cpus; !left.empty();) {
            const int cpu = *left.begin();
            const auto id = kernel.read_integer<int>(topology_file(cpu, "die_id"));
            const CpuSet die = kernel.read_cpus(topology_file(cpu, "die_cpus_list"));
            if (!id || !die.contains(cpu)) break;
            socket.dies[*id] = die;
            for (const int member : die) left.erase(member);
        }
    }
    if (socket.dies.size() < 2) socket.dies = {{0, socket.cpus}};
    return socket;
}

std::vector<CpuSet> sockets_in_order(Kernel& kernel) {
    CpuSet left;
    for (const std::string& name : kernel.list("/sys/devices/system/cpu")) {
        if (const auto cpu = name.starts_with("cpu") ? parse_integer<int>(name.substr(3)) : std::nullopt)
            left.insert(*cpu);
    }
    std::vector<CpuSet> sockets;
    while (!left.empty()) {
        const int first = left.extract(left.begin()).value();
        CpuSet cpus = kernel.read_cpus(topology_file(first, "core_siblings_list"));
        if (!cpus.contains(first)) continue;  // it is offline
        for (const int cpu : cpus) left.erase(cpu);
        sockets.push_back(std::move(cpus));
    }
    return sockets;
}

std::vector<CpuSet> numa_nodes_of(Kernel& kernel, const Socket& socket) {
    const std::string folder = "/sys/devices/system/node/";
    std::vector<CpuSet> nodes;
    for (const std::string& name : kernel.list(folder)) {
        if (!name.starts_with("node")) continue;
        CpuSet cpus = intersection(kernel.read_cpus(folder + name + "/cpulist"), socket.cpus);
        if (!cpus.empty()) nodes.push_back(std::move(cpus));
    }
    return nodes;
}

CpuSet own_cpuset(Kernel& kernel) {
    // Anyone can change a binding, but the kernel cuts the widest one down to the cpuset.
    const CpuSet bound = kernel.affinity(0);
    CpuSet all;
    for (int cpu = 0; cpu < max_cpus; ++cpu) all.insert(all.end(), cpu);
    kernel.bind_this_thread(all);
    CpuSet widest = kernel.affinity(0);
    kernel.bind_this_thread(bound);
    return widest;
}

std::string partial_socket(Kernel& kernel) {
    CpuSet left = own_cpuset(kernel);
    do {
        const int first = left.empty() ? 0 : *left.begin();
        const CpuSet cpus = kernel.read_cpus(topology_file(first, "core_siblings_list"));
        if (!cpus.contains(first)) return "sysfs does not tell whether the job has whole sockets";
        if (const size_t own = intersection(cpus, left).size(); own < cpus.size()) {
            return fmt::format("the job has only {} of the {} CPUs of socket {}", own, cpus.size(),
                               kernel.read_integer(topology_file(first, "physical_package_id")).value_or(0));
        }
        for (const int cpu : cpus) left.erase(cpu);
    } while (!left.empty());
    return "";
}

}  // namespace jobmeter
