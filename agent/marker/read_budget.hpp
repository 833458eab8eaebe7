// Decides in which calls the main thread reads the core counters: in all of them while that is cheap, and
// otherwise in a random sample that leaves room for long and for new regions.
#pragma once

#include <algorithm>

#include "common/protocol/tables.hpp"

namespace jobmeter::marker {

// Lives in zero-filled memory, and is never constructed.
class ReadBudget {
public:
    static constexpr double share_of_time = 0.002;
    // Credit is counted in reads and not in time, since a read costs more once the rank has started its threads.
    static constexpr double reserve = 256;

    void start(Ticks now, Ticks read_cost) {
        read_cost_ = static_cast<double>(read_cost);
        credit_ = reserve;
        refilled_at_ = now;
        random_ = now | 1;
    }

    // The cheap test that lets most calls of a hot region pass.
    bool is_due(Id path, Ticks now) const { return path < max_paths && paths_[path].due <= now; }

    bool grants(Id path, Ticks now) {
        credit_ = std::min(reserve, credit_ + share_of_time * static_cast<double>(now - refilled_at_) / read_cost_);
        refilled_at_ = now;
        PathState& state = paths_[path];
        const bool is_new = state.due == 0;
        paths_seen_ += is_new;
        state.due = 1;

        const double visit_cost = 2 * read_cost_;
        const bool pays_its_way = static_cast<double>(state.last_visit) * share_of_time > 2 * visit_cost;
        if (credit_ > reserve / 2) return true;
        if (pays_its_way && credit_ > -reserve) return true;
        if (is_new && credit_ > -reserve / 2) return true;
        // Each region gets an equal part of the budget, at times that do not follow the program's rhythm.
        state.due = now + static_cast<Ticks>(jitter() * paths_seen_ * visit_cost / share_of_time);
        return credit_ > 0;
    }

    void charge(Ticks read_time) {
        // A read that was preempted says little about the next one.
        const double cost = std::min(static_cast<double>(read_time), 8 * read_cost_);
        read_cost_ = std::max(1.0, read_cost_ + (cost - read_cost_) / 8);
        credit_ -= cost / read_cost_;
    }

    void visited(Id path, Ticks length) { paths_[path].last_visit = length; }

private:
    struct PathState {
        Ticks due, last_visit;
    };

    // From 0.5 to 1.5.
    double jitter() {
        random_ = random_ * 6364136223846793005 + 1442695040888963407;
        return 0.5 + static_cast<double>(random_ >> 40) / (1 << 24);
    }

    double read_cost_, credit_;
    Ticks refilled_at_;
    std::uint64_t random_;
    Id paths_seen_;
    PathState paths_[max_paths];
};

}  // namespace jobmeter::marker
