// A node's leader: starts the agents, admits ranks and marking processes, and sees the records to their end. It has
// no privilege.
#pragma once

#include "common/os/fd.hpp"
#include "launcher/dialects/identity.hpp"
#include "launcher/options/settings.hpp"

namespace jobmeter {

struct LeaderTask {
    Settings settings;
    Identity first;  // the rank that won the election
    Command command;
    std::string launch;  // in the inner form: what tells this launch from others on this node, if anything does

    // The outer form's id, so that spawned worlds share the agents.
    std::string run() const { return settings.is_outer() ? settings.run : first.world.id; }
    // Whether a rank may come a second time. A folder that the user has named takes one program, and where launches
    // cannot be told apart, that would be another job's rank.
    bool takes_repeats() const { return settings.is_outer() || (settings.folder.empty() && !launch.empty()); }
    // The same for all ranks that are to share a leader.
    std::string address() const;
};

void lead_node(Fd listener, const LeaderTask& task);

}  // namespace jobmeter
