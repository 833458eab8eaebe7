// How the nodes of an inner-form run share its folder, with no process above them. A node never lists the folder, and
// makes the same few operations however many nodes there are.
#pragma once

#include "launcher/store/run_folder.hpp"

namespace jobmeter {

class Roster {
public:
    // `launch` tells this launch from others that have the same run id, on this node; it is empty if nothing does.
    Roster(RunFolder folder, JobFile job, std::string launch, int world_size);

    const RunFolder& folder() const { return folder_; }

    // False if the folder holds another run. Throws Error where it cannot be written. With `again`, ranks that have
    // ended may come with another program.
    bool enter(bool again = false) const;
    // Returns whether no other node is at work.
    bool leave(size_t ranks) const;

    bool is_anyone_at_work() const;
    size_t ended_ranks() const;
    // As far as can be told: NFS may lose some of the count.
    bool has_all_ranks() const { return world_size_ > 0 && ended_ranks() >= static_cast<size_t>(world_size_); }

    // For when nothing was recorded.
    void release() const;

private:
    bool claim_for_host(bool again) const;
    std::filesystem::path path_of(std::string_view name) const { return folder_.records() / ".nodes" / name; }

    RunFolder folder_;
    JobFile job_;
    std::string launch_;
    int world_size_;
    std::filesystem::path at_work_, own_entry_, hosts_entry_;
};

}  // namespace jobmeter
