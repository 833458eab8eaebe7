// The agent's arguments: all that its caller can ask for beyond the usual quantities. None is a path, a register
// number or a library, and each needs a right of the policy.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/record/counters.hpp"

namespace jobmeter {

constexpr size_t most_events = 16;
using record::event_prefix;
// Not a counter: what a leader hears of as missing when the frequency cannot be held.
constexpr const char* held_frequency = "held_frequency";

// As the only argument, this has the agent print it, then a line each for the cause and the remedy of all that would
// refuse a frequency.
constexpr const char* check_argument = "check";
// With this alone, and for root only, it undoes what killed jobs have left on the node.
constexpr const char* restore_argument = "restore";

struct UserEvent {
    std::string name, pmu, terms;

    bool operator==(const UserEvent&) const = default;
};

// In steps of 100 MHz.
struct UncoreRatios {
    static constexpr double step_hz = 1e8;
    static constexpr unsigned highest = 127;

    unsigned min = 0, max = 0;

    bool operator==(const UncoreRatios&) const = default;
};

struct AgentRequest {
    bool mesh = false;
    std::vector<UserEvent> events;
    std::optional<UncoreRatios> uncore;

    bool operator==(const AgentRequest&) const = default;
};

std::vector<std::string> to_arguments(const AgentRequest& request);
// Empty for anything else.
std::optional<AgentRequest> parse_arguments(std::span<const std::string> words);

// Letters, digits and '_', and these too. Not empty, and not long.
bool is_plain_word(std::string_view word, std::string_view also = {});

}  // namespace jobmeter
