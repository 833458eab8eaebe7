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
        if (!first_crash_ && is_fault_signal(process.signal)) first_crash_ = process;
        process_ = process;
    }

    void rank_ended(const Ending& rank) { rank_ = rank; }

    // Empty while the rank lives, and if it ended well.
    std::optional<Ending> result() const {
        if (!rank_) return std::nullopt;
        // A crash that the rank outlived may be the cause of all else, but must not pass for a later, fatal one.
        const std::optional<Ending> last = last_failure();
        return first_crash_ && !(last && is_fault_signal(last->signal)) ? first_crash_ : last;
    }

private:
    std::optional<Ending> last_failure() const {
        if (rank_->exit_status == 0) return std::nullopt;
        if (!process_ || process_->exit_status == 0 || rank_->region != no_region) return rank_;
        // A script passes on its program's status. If it has another, it has failed by itself.
        const bool one_is_unknown = process_->exit_status < 0 || rank_->exit_status < 0;
        const bool is_cause = one_is_unknown ? rank_->signal == 0 && (process_->signal || process_->region != no_region)
                                             : process_->exit_status == rank_->exit_status;
        return is_cause ? process_ : rank_;
    }

    std::optional<Ending> first_crash_, process_, rank_;
};

}  // namespace jobmeter
