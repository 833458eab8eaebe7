#pragma once

#include <map>

#include "common/hardware/processors.hpp"
#include "common/os/kernel.hpp"

namespace jobmeter {

struct Socket {
    int package = 0;
    CpuSet cpus;                 // online
    std::map<int, CpuSet> dies;  // the scopes of its counters, by die id: several only on Cascade Lake-AP
    CpuIdentity cpu;
};

// The socket on which the caller is bound. So nobody can name one outside their own cpuset.
Socket own_socket(Kernel& kernel);
Socket socket_of(Kernel& kernel, int cpu);

// The CPUs of each NUMA node that lies in the socket.
std::vector<CpuSet> numa_nodes_of(Kernel& kernel, const Socket& socket);

// Empty if the caller's cpuset has every online CPU of each socket that it touches; otherwise what it has of one.
std::string partial_socket(Kernel& kernel);

}  // namespace jobmeter
