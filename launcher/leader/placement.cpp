#include "launcher/leader/placement.hpp"

#include <hwloc.h>

#include "agent/base/error.hpp"
#include "launcher/host.hpp"

namespace jobmeter {
namespace {

CpuSet from_bitmap(hwloc_const_bitmap_t bitmap) {
    CpuSet cpus;
    for (int cpu = hwloc_bitmap_first(bitmap); cpu >= 0; cpu = hwloc_bitmap_next(bitmap, cpu))
        cpus.insert(cpus.end(), cpu);
    return cpus;
}

hwloc_topology_t load_topology() {
    // Whatever topology the job's environment asks for, this needs the real one; and plug-ins only take time.
    for (const auto& [name, value] : own_environment()) {
        if (name.starts_with("HWLOC_")) unsetenv(name.c_str());
    }
    setenv("HWLOC_PLUGINS_PATH", "/dev/null", 1);
    // This back end visits every CPU, those of running ranks too, to learn nothing that is needed here.
    setenv("HWLOC_COMPONENTS", "-x86", 1);

    hwloc_topology_t topology = nullptr;
    if (hwloc_topology_init(&topology) == 0) {
        hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
        hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
        hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
        hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
        if (hwloc_topology_load(topology) == 0) return topology;
    }
    throw Error("hwloc cannot read this node's topology", "check that /sys is mounted");
}

}  // namespace

CpuSet Site::quietest(const CpuSet& taken) const {
    CpuSet free_cores, free_cpus;
    for (const CpuSet& core : cores) {
        if (intersection(core, taken).empty()) free_cores.insert(core.begin(), core.end());
    }
    for (const int cpu : cpus) {
        if (!taken.contains(cpu)) free_cpus.insert(cpu);
    }
    return !free_cores.empty() ? free_cores : !free_cpus.empty() ? free_cpus : cpus;
}

Placement::Placement() : topology_(load_topology(), hwloc_topology_destroy) {
    hwloc_topology_t topology = topology_.get();
    // The cgroup's cpuset, and not this process's binding, which is that of whichever rank came first.
    const CpuSet allowed = from_bitmap(hwloc_topology_get_allowed_cpuset(topology));
    const int depth = hwloc_get_type_or_above_depth(topology, HWLOC_OBJ_PACKAGE);
    for (hwloc_obj_t package = nullptr; (package = hwloc_get_next_obj_by_depth(topology, depth, package));) {
        const bool has_number = package->os_index != HWLOC_UNKNOWN_INDEX;
        Site site{static_cast<int>(has_number ? package->os_index : package->logical_index),
                  intersection(from_bitmap(package->cpuset), allowed),
                  {}};
        for (hwloc_obj_t core = nullptr;
             (core = hwloc_get_next_obj_inside_cpuset_by_type(topology, package->cpuset, HWLOC_OBJ_CORE, core));) {
            site.cores.push_back(intersection(from_bitmap(core->cpuset), allowed));
        }
        ++socket_count_;
        if (!site.cpus.empty()) sites_.push_back(std::move(site));
    }
}

bool Placement::bind(pid_t process, const CpuSet& cpus) const {
    const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> bitmap(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    for (const int cpu : cpus) hwloc_bitmap_set(bitmap.get(), cpu);
    return hwloc_set_proc_cpubind(topology_.get(), process, bitmap.get(), HWLOC_CPUBIND_PROCESS) == 0;
}

}  // namespace jobmeter
