// Users' text is any bytes. These functions carry it through records and command lines, and show it safely.
#pragma once

#include <charconv>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jobmeter {

// Writes '%', the bytes in `also`, and every byte outside printable ASCII as %XX.
std::string percent_encode(std::string_view bytes, std::string_view also = {});

// A '%' that two hex digits do not follow stands for itself.
std::string percent_decode(std::string_view text);

// Valid UTF-8: other bytes become \xNN.
std::string as_utf8(std::string_view bytes);

// As as_utf8, and the characters that a terminal would act on become \xNN too.
std::string for_terminal(std::string_view bytes);

std::string_view trim(std::string_view text);

// Empty text has no parts.
std::vector<std::string_view> split(std::string_view text, char separator);

// 0 if it starts with no number. Not by from_chars, for which the agent would need libm; and jobmeter never leaves
// the C locale.
inline double leading_real(std::string_view text) { return std::strtod(std::string(text).c_str(), nullptr); }

// The whole of `text` as an integer, in any locale.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
    Integer value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
    if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
    return value;
}

}  // namespace jobmeter
