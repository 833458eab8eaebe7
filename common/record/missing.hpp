#pragma once

#include <optional>
#include <string>

namespace jobmeter {

// Why a counter is not measured, and the narrowest way to get it.
struct Missing {
    std::string counter, reason, remedy;

    bool operator==(const Missing&) const = default;
};

// Why a route could not be opened, or a write not be made.
struct Obstacle {
    std::string reason, remedy;
    bool is_privilege = false;
};

// Empty where nothing stands in the way.
using Refusal = std::optional<Obstacle>;

}  // namespace jobmeter
