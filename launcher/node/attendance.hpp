// Which ranks have come to a node's leader, and so whether it must wait for more.
#pragma once

#include <algorithm>

#include "launcher/dialects/identity.hpp"

namespace jobmeter {

class Attendance {
public:
    explicit Attendance(Nanoseconds now) : last_arrival_(now) {}

    void note(const Identity& identity, Nanoseconds now) {
        Count& world = worlds_[identity.world.id];
        ++world.came;
        world.expected = identity.local_size;
        last_arrival_ = now;
    }

    // Until when a leader without live ranks stays. One that comes later elects another leader, or begins another step.
    Nanoseconds stay_until(Nanoseconds patience) const {
        const auto is_complete = [](const auto& world) {
            // Several launches may have one id.
            return world.second.expected > 0 && world.second.came % world.second.expected == 0;
        };
        return !worlds_.empty() && std::ranges::all_of(worlds_, is_complete) ? last_arrival_ : last_arrival_ + patience;
    }

private:
    struct Count {
        int expected = 0;  // 0: unknown
        int came = 0;
    };

    std::map<std::string, Count> worlds_;
    Nanoseconds last_arrival_;
};

}  // namespace jobmeter
