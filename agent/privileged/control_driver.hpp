// How a control of common/protocol/controls.hpp is set on a socket. Each control has one driver, in a file of its own.
#pragma once

#include <memory>

#include "agent/privileged/socket_writer.hpp"
#include "common/protocol/controls.hpp"

namespace jobmeter {

class ControlDriver {
public:
    virtual ~ControlDriver() = default;

    // Set where this socket has no such control, so that no privilege would help. It needs none itself.
    virtual Refusal lacking() const = 0;
    // For the record. It needs the agent's privilege, and opens nothing for writing.
    virtual LimitsReader open_reader() const = 0;

    // Opens what hold() writes to, and adds it to the writer, which then saves and restores it. It needs privilege.
    // It is called even if nothing is to be held, so that a killed job's change is restored.
    virtual void open(SocketWriter& writer, bool will_hold) = 0;
    // Why open() found nothing to write to.
    virtual Refusal obstacle(const SocketWriter& writer) const = 0;
    // Why the kernel would refuse a write to what is open. It changes no setting.
    virtual Refusal probe(const SocketWriter&) const { return std::nullopt; }
    virtual Refusal hold(SocketWriter& writer, StepRange wanted) = 0;
};

std::unique_ptr<ControlDriver> uncore_frequency_driver(Kernel& kernel, const Socket& socket);

inline std::unique_ptr<ControlDriver> driver_for(const Control& control, Kernel& kernel, const Socket& socket) {
    constexpr std::array in_order_of_rows{uncore_frequency_driver};
    static_assert(in_order_of_rows.size() == controls.size());
    return in_order_of_rows[row_of(control)](kernel, socket);
}

}  // namespace jobmeter
