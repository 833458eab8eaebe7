// Labels as users type them. The parsers throw Error.
#pragma once

#include <vector>

#include "common/record/labels.hpp"

namespace jobmeter {

// "KEY=VALUE", which was given with that option.
std::pair<std::string, std::string> parse_label(std::string_view text, std::string_view option);

record::Labels parse_labels(const std::vector<std::string>& texts, std::string_view option = "--label");

}  // namespace jobmeter
