#pragma once

#include <optional>
#include <string>

namespace jobmeter {

// The kind of reason for which a figure is absent. Code branches on this, and never on a reason's wording.
enum class Cause {
    unknown,
    unsupported,  // by the hardware, the kernel or jobmeter
    denied,       // more privilege would give it
    stalled,      // the counter opens but does not count
    unsampled,    // sampling passed it by, so others like it may stand in
    lost,         // with a record or a rank
};

// Why a counter is not measured, and the narrowest way to get it.
struct Missing {
    std::string counter, reason, remedy;
    Cause cause = Cause::unknown;

    bool operator==(const Missing&) const = default;
};

// Why a route could not be opened, or a write not be made.
struct Obstacle {
    std::string reason, remedy;
    Cause cause = Cause::unknown;

    Missing of(std::string counter) const { return {std::move(counter), reason, remedy, cause}; }
};

// Empty where nothing stands in the way.
using Refusal = std::optional<Obstacle>;

}  // namespace jobmeter
