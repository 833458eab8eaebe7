#pragma once

#include <map>

#include "agent/base/kernel.hpp"
#include "agent/hardware/processors.hpp"

namespace jobmeter {

struct Socket {
    int package = 0;
    CpuSet cpus;                 // online
    std::map<int, CpuSet> dies;  // the scopes of its counters, by die id: several only on Cascade Lake-AP
    CpuIdentity cpu;
};

// The socket on which the caller is bound. So nobody can name one outside their own cpuset.
Socket own_socket(Kernel& kernel);

}  // namespace jobmeter
