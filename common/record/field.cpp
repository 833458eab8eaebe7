#include "common/record/field.hpp"

namespace jobmeter::record {
namespace {

constexpr int max_json_depth = 32;

// Checked before parsing, since each level costs the parser fifty times its size in the file.
void refuse_deep_nesting(std::string_view text) {
    int depth = 0;
    for (size_t at = 0; at < text.size(); ++at) {
        const char character = text[at];
        if (character > '"' && character < '[') continue;  // digits and commas: most of a record
        if (character == '"') {
            for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\';
        } else if (character == '[' || character == '{') {
            if (++depth > max_json_depth) throw Damage(fmt::format("is nested over {} levels deep", max_json_depth));
        } else if (character == ']' || character == '}') {
            --depth;
        }
    }
}

}  // namespace

nlohmann::json parse_document(std::string_view text, std::string_view format,
                              const nlohmann::json::parser_callback_t& keep, unsigned newest) {
    if (trim(text).empty()) throw Damage("is empty");
    if (text.find_first_not_of('\0') == std::string_view::npos) throw Damage("holds only zero bytes");
    refuse_deep_nesting(text);
    nlohmann::json document;
    try {
        document = nlohmann::json::parse(text.begin(), text.end(), keep);
    } catch (const nlohmann::json::parse_error& error) {
        if (error.byte > text.size()) throw Damage(fmt::format("is cut off after {} bytes", text.size()));
        throw Damage(fmt::format("is not JSON at byte {}", error.byte));
    } catch (const nlohmann::json::out_of_range&) {
        throw Damage("holds a number too large for any count");
    }
    const Field root{document};
    if (root["format"].text() != format) root["format"].refuse(format);
    const Count version = root["version"].count();
    if (version > newest) throw Damage(fmt::format("has format version {}, which needs a newer jobmeter", version));
    if (version < 1) root["version"].refuse("at least 1");
    return document;
}

}  // namespace jobmeter::record
