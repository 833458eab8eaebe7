// Where the agents run. hwloc, with its plug-ins and environment, stays out of the agents themselves.
#pragma once

#include <sys/types.h>

#include <memory>
#include <vector>

#include "common/os/cpu_set.hpp"
#include "launcher/node/topology.h"

namespace jobmeter {

// A socket that the job's cpuset touches.
struct SocketCpus {
    int socket;
    CpuSet cpus;                // those in the cpuset
    std::vector<CpuSet> cores;  // the same, by core

    // Whole cores without a rank if there are any, else CPUs without one, else all.
    CpuSet quietest(const CpuSet& taken) const;
};

class Placement {
public:
    // Throws Error.
    Placement();

    int socket_count() const { return socket_count_; }
    const std::vector<SocketCpus>& sockets() const { return sockets_; }

    bool bind(pid_t process, const CpuSet& cpus) const;

private:
    const TopologyModule& module_;
    std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)> topology_;
    int socket_count_ = 0;
    std::vector<SocketCpus> sockets_;
};

}  // namespace jobmeter
