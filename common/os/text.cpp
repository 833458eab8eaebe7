#include "common/os/text.hpp"

#include <fmt/format.h>

namespace jobmeter {
namespace {

struct Character {
    char32_t code = 0;
    size_t length = 0;  // 0: not UTF-8
};

Character first_character(std::string_view bytes) {
    const auto lead = static_cast<unsigned char>(bytes[0]);
    if (lead < 0x80) return {lead, 1};
    const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc0 || lead > 0xf4 || bytes.size() < length) return {};
    char32_t code = lead & (0x7f >> length);
    for (const unsigned char byte : bytes.substr(1, length - 1)) {
        if ((byte & 0xc0) != 0x80) return {};
        code = code << 6 | (byte & 0x3f);
    }
    constexpr char32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || surrogate ? Character{} : Character{code, length};
}

// Control characters, line separators, and the marks that reverse the direction of what follows.
bool terminal_acts_on(char32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

std::string escape(std::string_view bytes, bool controls_too) {
    std::string text;
    while (!bytes.empty()) {
        const auto [code, length] = first_character(bytes);
        const std::string_view character = bytes.substr(0, length ? length : 1);
        if (length && !(controls_too && terminal_acts_on(code))) {
            text += character;
        } else {
            for (const unsigned char byte : character) text += fmt::format("\\x{:02x}", byte);
        }
        bytes.remove_prefix(character.size());
    }
    return text;
}

}  // namespace

std::string percent_encode(std::string_view bytes, std::string_view also) {
    std::string text;
    for (const char byte : bytes) {
        const auto code = static_cast<unsigned char>(byte);
        if (code < 0x20 || code >= 0x7f || byte == '%' || also.find(byte) != std::string_view::npos) {
            text += fmt::format("%{:02X}", code);
        } else {
            text += byte;
        }
    }
    return text;
}

std::string percent_decode(std::string_view text) {
    std::string bytes;
    for (size_t at = 0; at < text.size(); ++at) {
        const bool escaped = text[at] == '%' && at + 2 < text.size();
        const auto code = escaped ? parse_integer<unsigned char>(text.substr(at + 1, 2), 16) : std::nullopt;
        bytes += code ? static_cast<char>(*code) : text[at];
        if (code) at += 2;
    }
    return bytes;
}

std::string as_utf8(std::string_view bytes) { return escape(bytes, false); }

std::string for_terminal(std::string_view bytes) { return escape(bytes, true); }

std::string_view trim(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n";
    const size_t first = text.find_first_not_of(blanks);
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    if (text.empty()) return parts;
    for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1)) {
        parts.push_back(text.substr(0, end));
    }
    parts.push_back(text);
    return parts;
}

}  // namespace jobmeter
