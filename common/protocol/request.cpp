#include "common/protocol/request.hpp"

#include <algorithm>
#include <cctype>

#include "common/os/text.hpp"

namespace jobmeter {

bool is_plain_word(std::string_view word, std::string_view also) {
    const auto is_plain = [&](char letter) {
        return std::isalnum(static_cast<unsigned char>(letter)) || letter == '_' || also.find(letter) != also.npos;
    };
    return !word.empty() && word.size() <= 200 && std::all_of(word.begin(), word.end(), is_plain);
}

std::vector<std::string> to_arguments(const AgentRequest& request) {
    std::vector<std::string> words;
    if (request.mesh) words.emplace_back("mesh");
    for (const auto& [name, pmu, terms] : request.events) words.insert(words.end(), {"event", name, pmu, terms});
    for (const auto& [control, range] : request.held)
        words.insert(words.end(), {control->name, std::to_string(range.min), std::to_string(range.max)});
    return words;
}

std::optional<AgentRequest> parse_arguments(std::span<const std::string> words) {
    AgentRequest request;
    for (size_t taken = 1; !words.empty(); words = words.subspan(taken)) {
        const Control* control = find_control(words[0]);
        taken = words[0] == "event" ? 4 : control ? 3 : 1;
        if (words.size() < taken) return std::nullopt;
        if (words[0] == "event") {
            if (!is_plain_word(words[1]) || !is_plain_word(words[2]) || !is_plain_word(words[3], "=,"))
                return std::nullopt;
            request.events.push_back({words[1], words[2], words[3]});
        } else if (control) {
            const unsigned min = parse_integer<unsigned>(words[1]).value_or(0),
                           max = parse_integer<unsigned>(words[2]).value_or(0);
            if (min == 0 || min > max || max > control->most_steps) return std::nullopt;
            if (control->is_ceiling && min != max) return std::nullopt;
            request.held[control] = {min, max};
        } else if (words[0] == "mesh") {
            request.mesh = true;
        } else {
            return std::nullopt;
        }
    }
    return request.events.size() <= most_events ? std::optional(request) : std::nullopt;
}

}  // namespace jobmeter
