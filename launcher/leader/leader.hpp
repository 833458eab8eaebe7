// A node's leader: starts the agents, admits ranks and marking processes, and sees the records to their end. It has
// no privilege.
#pragma once

#include "agent/base/fd.hpp"
#include "launcher/identity.hpp"
#include "launcher/settings.hpp"

namespace jobmeter {

struct LeaderTask {
    Settings settings;
    Identity first;  // the rank that won the election
    Command command;

    // The outer form's id, so that spawned worlds share the agents.
    std::string run() const { return settings.is_outer() ? settings.run : first.world.id; }
};

void lead_node(Fd listener, const LeaderTask& task);

}  // namespace jobmeter
