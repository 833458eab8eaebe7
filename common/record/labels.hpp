// What the user says of a run with --label KEY=VALUE.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace jobmeter::record {

// A value is any bytes.
using Labels = std::map<std::string, std::string, std::less<>>;

// Reports use a key as a name in JSON and as a column's heading.
constexpr bool is_label_key(std::string_view key) {
    constexpr size_t longest = 64;
    constexpr std::string_view allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789.-";
    return !key.empty() && key.size() <= longest && allowed.find(key.front()) < allowed.find('0') &&
           key.find_first_not_of(allowed) == std::string_view::npos;
}

}  // namespace jobmeter::record
