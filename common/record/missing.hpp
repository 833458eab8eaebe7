#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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

// As records and messages spell them.
inline constexpr std::string_view cause_names[] = {"unknown", "unsupported", "denied", "stalled", "unsampled", "lost"};

constexpr std::string_view cause_name(Cause cause) { return cause_names[static_cast<size_t>(cause)]; }

// A later release may have more causes.
constexpr Cause cause_named(std::string_view name) {
    const auto* found = std::ranges::find(cause_names, name);
    return found == std::end(cause_names) ? Cause::unknown : static_cast<Cause>(found - cause_names);
}

// Why a figure is missing. The merge's figures point to it, so there it is a constant or belongs to the run.
struct Absent {
    std::string reason;
    std::string remedy;
    std::vector<std::string> hosts;  // where the figure itself belongs to no host
    Cause cause = Cause::unknown;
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
