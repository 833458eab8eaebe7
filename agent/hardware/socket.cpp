#include "agent/hardware/socket.hpp"

#include <fmt/format.h>

namespace jobmeter {
namespace {

std::string topology_file(int cpu, std::string_view name) {
    return fmt::format("/sys/devices/system/cpu/cpu{}/topology/{}", cpu, name);
}

}  // namespace

Socket own_socket(Kernel& kernel) {
    const CpuSet bound = kernel.affinity(0);
    const int first = bound.empty() ? 0 : *bound.begin();
    Socket socket;
    socket.cpu = identify_cpu(kernel);
    socket.package = kernel.read_integer<int>(topology_file(first, "physical_package_id")).value_or(0);
    socket.cpus = kernel.read_cpus(topology_file(first, "core_siblings_list"));
    if (socket.cpus.empty()) socket.cpus = bound;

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

}  // namespace jobmeter
