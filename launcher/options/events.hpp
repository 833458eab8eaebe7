// --event: perf's syntax, checked against this node's own PMUs.
#pragma once

#include "common/os/kernel.hpp"
#include "common/protocol/request.hpp"

namespace jobmeter {

// From "PMU/TERM,...,name=NAME/", where a term may be one of the kernel's aliases. These throw Error.
UserEvent parse_event(std::string_view text);
std::vector<UserEvent> parse_events(const std::vector<std::string>& texts);

struct NodeEvents {
    std::vector<UserEvent> of_sockets, of_cores;  // with plain terms, all of which fit
};

// Throws Error for a PMU, term or value that this node lacks, with what it does have.
NodeEvents resolve_events(Kernel& kernel, const std::vector<UserEvent>& events);

}  // namespace jobmeter
