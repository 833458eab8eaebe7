// Opens a socket's counters by each route. No counter is read until the agent has dropped its privilege.
#pragma once

#include <variant>

#include "agent/meters/source.hpp"
#include "common/hardware/pmu.hpp"
#include "common/hardware/socket.hpp"
#include "common/protocol/request.hpp"

namespace jobmeter {

using Attempt = std::variant<Source, Obstacle>;

struct EnergyDomain {
    std::string counter, perf_event, powercap_zone;             // the zone is empty for the package itself
    std::optional<std::uint32_t> intel_register, amd_register;  // MSRs
};

struct PerfEvent {
    std::string terms;
    size_t feeds = 0;
    int weight = 1;
};

// Adds these events of one box to `source`, in groups of `per_group`.
Refusal open_on_cpu(Kernel& kernel, const Pmu& box, int cpu, const std::vector<PerfEvent>& events, size_t per_group,
                    const CpuSet& read_on, Source& source);

// Opens these events in each box, once for each of its counters on the socket.
Attempt open_boxes(Kernel& kernel, const Socket& socket, const std::vector<Pmu>& boxes,
                   const std::vector<PerfEvent>& events);
Attempt open_perf_energy(Kernel& kernel, const Socket& socket, const EnergyDomain& domain);

Attempt open_powercap(Kernel& kernel, const Socket& socket, const EnergyDomain& domain);
// In joules: where powercap's counter of this domain wraps. Anyone may read that.
std::optional<double> powercap_range(Kernel& kernel, const Socket& socket, const EnergyDomain& domain);
// The package's lasting limit in powercap, for each die. `files` is how the paths of its files start.
struct PowerConstraint {
    std::string zone, files;
};
std::vector<PowerConstraint> lasting_constraints(Kernel& kernel, const Socket& socket);
// That limit and its default, as far as powercap or HSMP tell them, by their keys in a record's "machine".
std::map<std::string, double> power_limits(Kernel& kernel, const Socket& socket);

// A register of each die, of which the low `bits` count.
Attempt open_registers(Kernel& kernel, const Socket& socket, std::uint32_t address, int bits);
struct MsrDevice : Opened {
    bool is_safe = false;  // msr-safe's, which serves only what its allow list names
};
// For one of these CPUs: the kernel's own device, or else msr-safe's.
MsrDevice open_msr_device(Kernel& kernel, const CpuSet& cpus, int flags);
Obstacle no_access_to_msr_safe();
// These return errno. `moved` is what a read or a write of one register returned.
int register_error(ssize_t moved);
int read_register(Kernel& kernel, int device, std::uint32_t address, std::uint64_t& value);

// Returns the source, if the attempt gave one, until the next attempt.
Source* add(CounterSet& set, Attempt attempt);

void open_mesh(Kernel& kernel, const Socket& socket, SocketAccess& access);

// The mesh and the user's own events. With a `refusal` by the policy it is called after the drop, and so opens only
// what the user could open anyway.
void open_requested(Kernel& kernel, const Socket& socket, const AgentRequest& request, const Refusal& refusal,
                    SocketAccess& access);

// Every usual counter set that this socket may have, with all routes that open.
SocketAccess open_socket(Kernel& kernel, const Socket& socket);

// In the permitted set. True where that cannot be told.
bool has_capability(int capability);
// "ask an administrator to run: setcap ...", or what stands in the way of that here.
std::string capability_remedy(Kernel& kernel, std::string_view wanted);
// The same for what a write needs: to an MSR, or else to sysfs and the saved folder.
std::string remedy_for_writing(Kernel& kernel, bool to_msr);

}  // namespace jobmeter
