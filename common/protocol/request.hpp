// The agent's arguments: all that its caller can ask for beyond the usual quantities. None is a path, a register
// number or a library, and each needs a right of the policy.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/protocol/controls.hpp"
#include "common/record/counters.hpp"

namespace jobmeter {

constexpr size_t most_events = 16;
using record::event_prefix;

// With this and a control's name, the agent prints this word, and then a line each for the cause, the reason and the
// remedy of all that would refuse the control.
constexpr const char* check_argument = "check";
// With this alone, it undoes what killed jobs have left on the node.
constexpr const char* restore_argument = "restore";

struct UserEvent {
    std::string name, pmu, terms;

    bool operator==(const UserEvent&) const = default;
};

struct AgentRequest {
    bool mesh = false;
    std::vector<UserEvent> events;
    HeldRanges held;

    bool operator==(const AgentRequest&) const = default;
};

std::vector<std::string> to_arguments(const AgentRequest& request);
// Empty for anything else.
std::optional<AgentRequest> parse_arguments(std::span<const std::string> words);

// Letters, digits and '_', and these too. Not empty, and not long.
bool is_plain_word(std::string_view word, std::string_view also = {});

}  // namespace jobmeter
