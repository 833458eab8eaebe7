// How a control of common/protocol/controls.hpp is set on a socket. Each control has one driver, in a file of its own.
#pragma once

#include <algorithm>
#include <memory>

#include "agent/privileged/socket_writer.hpp"
#include "common/protocol/controls.hpp"

namespace jobmeter {

// Why a driver is opened. Whatever it is, a killed job's change is restored: on the caller's own CPUs, or on all.
enum class Purpose { restore_own, restore_all, check, hold };

class ControlDriver {
public:
    virtual ~ControlDriver() = default;

    // Set where this socket has no such control, so that no privilege would help. It needs none itself.
    virtual Refusal lacking() const = 0;
    // For the record. It needs the agent's privilege, and keeps nothing open for writing. It may be empty.
    virtual LimitsReader open_reader(bool will_hold) const = 0;

    // Opens what hold() writes to, and adds it to the writer, which then saves and restores it. It needs privilege.
    virtual void open(SocketWriter& writer, Purpose purpose) = 0;
    // Why open() found nothing to write to.
    virtual Refusal obstacle(const SocketWriter& writer) const = 0;
    // Why the kernel would refuse a write to what is open. It changes no setting.
    virtual Refusal probe(const SocketWriter&) const { return std::nullopt; }
    // Why this value must not be held. It changes no setting.
    virtual Refusal unfit(const SocketWriter& writer, StepRange wanted) const = 0;
    virtual Refusal hold(SocketWriter& writer, StepRange wanted) = 0;
};

// For a reader of several parts' limits.
inline void widen(std::optional<Limits>& all, Limits part) {
    all = all ? Limits{std::min(all->min, part.min), std::max(all->max, part.max)} : part;
}

std::unique_ptr<ControlDriver> uncore_frequency_driver(Kernel& kernel, const Socket& socket);
std::unique_ptr<ControlDriver> cores_driver(Kernel& kernel, const Socket& socket);
std::unique_ptr<ControlDriver> package_power_driver(Kernel& kernel, const Socket& socket);

inline std::unique_ptr<ControlDriver> driver_for(const Control& control, Kernel& kernel, const Socket& socket) {
    constexpr std::array in_order_of_rows{uncore_frequency_driver, cores_driver, package_power_driver};
    static_assert(in_order_of_rows.size() == controls.size());
    return in_order_of_rows[row_of(control)](kernel, socket);
}

}  // namespace jobmeter
