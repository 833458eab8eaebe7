// Opens an Arm socket's counters, by the tables of arm_chips.cpp.
#pragma once

#include "agent/meters/routes.hpp"
#include "common/hardware/arm_chips.hpp"

namespace jobmeter {

// The node's sockets as firmware counts them, and this one's place among them.
struct SocketOrder {
    SocketOrder(Kernel& kernel, const Socket& socket);

    std::vector<CpuSet> all;
    size_t own = 0;
};

// These add the best fabric that opens, or why there is none. If it counts both ways together, that is `both`.
void add_fabric_traffic(Kernel& kernel, const Socket& socket, const std::string& both, CounterSet& set);
void add_fabric_clock(Kernel& kernel, const Socket& socket, CounterSet& set);
// A user's event, in a fabric's PMUs or in one of them. Nothing if `pmu` is none of those.
std::optional<Attempt> open_fabric_event(Kernel& kernel, const Socket& socket, const std::string& pmu,
                                         const std::string& terms);
Obstacle of_another_socket(std::string_view pmu);

class PowerRails;
using SocketPart = int RailWeights::*;

class SocketPower {
public:
    SocketPower(Kernel& kernel, const Socket& socket);

    // Its energy. It counts only while the poller is called.
    Attempt open(SocketPart part) const;
    // Null without meters.
    Poller poller() const;

private:
    const Socket& socket_;
    bool labels_hang_;
    std::string_view driver_;
    std::shared_ptr<PowerRails> rails_;
    std::map<const RailKind*, Obstacle> obstacles_;
};

}  // namespace jobmeter
