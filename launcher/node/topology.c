#include "launcher/node/topology.h"

#include <hwloc.h>

static hwloc_topology_t load(void) {
    hwloc_topology_t topology = NULL;
    if (hwloc_topology_init(&topology) != 0) return NULL;
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    if (hwloc_topology_load(topology) == 0) return topology;
    hwloc_topology_destroy(topology);
    return NULL;
}

static int describe_cpu(hwloc_topology_t topology, unsigned index, struct TopologyCpu* described) {
    hwloc_obj_t cpu = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, index);
    if (!cpu) return 0;
    hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, cpu);
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, cpu);
    described->number = (int)cpu->os_index;
    described->socket = 0;
    if (package)
        described->socket =
            (int)(package->os_index != HWLOC_UNKNOWN_INDEX ? package->os_index : package->logical_index);
    described->core = (int)(core ? core : cpu)->logical_index;
    described->is_allowed = hwloc_bitmap_isset(hwloc_topology_get_allowed_cpuset(topology), cpu->os_index);
    return 1;
}

static int bind_process(hwloc_topology_t topology, pid_t process, const int* cpus, size_t count) {
    hwloc_bitmap_t bitmap = hwloc_bitmap_alloc();
    for (size_t index = 0; bitmap && index < count; ++index) hwloc_bitmap_set(bitmap, cpus[index]);
    const int is_bound = bitmap && hwloc_set_proc_cpubind(topology, process, bitmap, HWLOC_CPUBIND_PROCESS) == 0;
    hwloc_bitmap_free(bitmap);
    return is_bound;
}

const struct TopologyModule jobmeter_topology = {load, hwloc_topology_destroy, describe_cpu, bind_process};
