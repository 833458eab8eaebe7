#pragma once

#include <map>

#include "common/hardware/processors.hpp"
#include "common/os/kernel.hpp"

namespace jobmeter {

struct ArmChip;

struct Socket {
    int package = 0;
    CpuSet cpus;                 // online
    std::map<int, CpuSet> dies;  // the scopes of its counters, by die id: several only on Cascade Lake-AP
    CpuIdentity cpu;
    const ArmChip* chip = nullptr;  // null unless it is one of arm_chips.cpp
};

// The socket on which the caller is bound. So nobody can name one outside their own cpuset.
Socket own_socket(Kernel& kernel);
Socket socket_of(Kernel& kernel, int cpu);

// The online CPUs of each socket, by its first CPU. That is how firmware counts sockets on Arm, where their ids are
// only offsets into an ACPI table.
std::vector<CpuSet> sockets_in_order(Kernel& kernel);

// The CPUs of each NUMA node that lies in the socket.
std::vector<CpuSet> numa_nodes_of(Kernel& kernel, const Socket& socket);

// All CPUs that the caller may run on, however it is bound.
CpuSet own_cpuset(Kernel& kernel);

// Empty if the caller's cpuset has every online CPU of each socket that it touches; otherwise what it has of one.
std::string partial_socket(Kernel& kernel);

}  // namespace jobmeter
