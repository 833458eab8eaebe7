// How a rank ended. Where the rank is a script, the program that died may be a process that ended before it.
#pragma once

#include <optional>

#include "agent/sampling/region_tree.hpp"
#include "common/os/clock.hpp"
#include "common/os/signals.hpp"

namespace jobmeter {

struct Ending {
    Nanoseconds at = 0;
    int exit_status = -1, signal = 0;
    RegionId region = no_region;
};

class RankEnding {
public:
    // Of a marking process, while its rank lives on.
    void process_ended(const Ending& process) {
        if (!has_faulted()) process_ = process;
    }

    void rank_ended(const Ending& rank) { rank_ = rank; }

    // Empty while the rank lives, and if it ended well.
    std::optional<Ending> result() const {
        if (!rank_) return std::nullopt;
        if (has_faulted()) return process_;
        if (rank_->exit_status == 0) return std::nullopt;
        if (!process_ || process_->exit_status == 0 || rank_->region != no_region) return rank_;
        // A script passes on its program's status. If it has another, it has failed by itself.
        const bool one_is_unknown = process_->exit_status < 0 || rank_->exit_status < 0;
        const bool is_cause = one_is_unknown ? rank_->signal == 0 && (process_->signal || process_->region != no_region)
                                             : process_->exit_status == rank_->exit_status;
        return is_cause ? process_ : rank_;
    }

private:
    bool has_faulted() const { return process_ && is_fault_signal(process_->signal); }

    std::optional<Ending> process_, rank_;
};

}  // namespace jobmeter
