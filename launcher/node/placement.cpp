#include "launcher/node/placement.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <map>

#include "common/os/error.hpp"
#include "launcher/process/host.hpp"
#include "launcher/process/installation.hpp"

namespace jobmeter {
namespace {

const TopologyModule& load_module() {
    // Whatever topology the job's environment asks for, this needs the real one; and plug-ins only take time.
    for (const auto& [name, value] : own_environment()) {
        if (name.starts_with("HWLOC_")) unsetenv(name.c_str());
    }
    setenv("HWLOC_PLUGINS_PATH", "/dev/null", 1);
    // This back end visits every CPU, those of running ranks too, to learn nothing that is needed here.
    setenv("HWLOC_COMPONENTS", "-x86", 1);

    void* library = dlopen(installed("lib/jobmeter/libjobmeter-topology.so").c_str(), RTLD_NOW);
    const void* table = library ? dlsym(library, "jobmeter_topology") : nullptr;
    if (table) return *static_cast<const TopologyModule*>(table);
    throw Error(fmt::format("hwloc cannot be loaded on {} ({})", host_name(), dlerror()),
                "install the hwloc that jobmeter was built against on every node");
}

}  // namespace

CpuSet SocketCpus::quietest(const CpuSet& taken) const {
    CpuSet free_cores, free_cpus;
    for (const CpuSet& core : cores) {
        if (intersection(core, taken).empty()) free_cores.insert(core.begin(), core.end());
    }
    for (const int cpu : cpus) {
        if (!taken.contains(cpu)) free_cpus.insert(cpu);
    }
    return !free_cores.empty() ? free_cores : !free_cpus.empty() ? free_cpus : cpus;
}

Placement::Placement() : module_(load_module()), topology_(module_.load(), module_.destroy) {
    if (!topology_) throw Error("hwloc cannot read this node's topology", "check that /sys is mounted");
    std::map<int, std::map<int, CpuSet>> sockets;
    TopologyCpu cpu{};
    for (unsigned index = 0; module_.describe_cpu(topology_.get(), index, &cpu); ++index) {
        std::map<int, CpuSet>& cores = sockets[cpu.socket];
        if (cpu.is_allowed) cores[cpu.core].insert(cpu.number);
    }
    socket_count_ = static_cast<int>(sockets.size());
    for (const auto& [socket, cores] : sockets) {
        if (cores.empty()) continue;
        SocketCpus& place = sockets_.emplace_back(SocketCpus{socket, {}, {}});
        for (const auto& [core, cpus] : cores) {
            place.cpus.insert(cpus.begin(), cpus.end());
            place.cores.push_back(cpus);
        }
    }
}

bool Placement::bind(pid_t process, const CpuSet& cpus) const {
    const std::vector<int> numbers(cpus.begin(), cpus.end());
    return module_.bind(topology_.get(), process, numbers.data(), numbers.size()) != 0;
}

}  // namespace jobmeter
