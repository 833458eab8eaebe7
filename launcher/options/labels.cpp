#include "launcher/options/labels.hpp"

#include <fmt/format.h>

#include "common/os/error.hpp"
#include "common/os/text.hpp"

namespace jobmeter {

std::pair<std::string, std::string> parse_label(std::string_view text, std::string_view option) {
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos) {
        throw Error(fmt::format("{} '{}' has no '='", option, text),
                    fmt::format("write a name and its value, as in {} case=large", option));
    }
    const std::string_view key = trim(text.substr(0, equals));
    if (!record::is_label_key(key)) {
        throw Error(fmt::format("'{}' cannot be the name in {} '{}'", key, option, text),
                    "start the name with a letter, and use up to 64 ASCII letters, digits, '_', '.' and '-'");
    }
    return {std::string(key), std::string(text.substr(equals + 1))};
}

record::Labels parse_labels(const std::vector<std::string>& texts, std::string_view option) {
    record::Labels labels;
    for (const std::string& text : texts) {
        const auto [key, value] = parse_label(text, option);
        if (labels.emplace(key, value).first->second != value)
            throw Error(fmt::format("the label {} is given two values", key), "give each label once");
    }
    return labels;
}

}  // namespace jobmeter
