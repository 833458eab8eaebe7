/* The only user of hwloc, as a module that the leader loads. So a rank starts without hwloc, and runs where it is
 * missing. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

struct hwloc_topology;

struct TopologyCpu {
    int number, socket, core;
    int is_allowed; /* by the cgroup's cpuset, whatever this process is bound to */
};

struct TopologyModule {
    struct hwloc_topology* (*load)(void); /* null if that fails */
    void (*destroy)(struct hwloc_topology*);
    /* Fills in the CPU of this index, or gives 0 past the last. */
    int (*describe_cpu)(struct hwloc_topology*, unsigned index, struct TopologyCpu*);
    /* All threads of the process. Gives 0 if that fails. */
    int (*bind)(struct hwloc_topology*, pid_t process, const int* cpus, size_t count);
};
