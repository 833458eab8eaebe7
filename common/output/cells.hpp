// Users' text in CSV cells.
#pragma once

#include <string>
#include <vector>

#include "common/os/text.hpp"

namespace jobmeter {

inline std::string csv_cell(std::string_view bytes) {
    std::string text = as_utf8(bytes);
    // A spreadsheet would run such a cell as a formula, and skips a leading tab or return before it looks.
    if (text.find_first_of("=+-@\t\r") == 0) text.insert(text.begin(), '\'');
    if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
    std::string quoted = "\"";
    for (const char character : text) quoted.append(character == '"' ? 2 : 1, character);
    return quoted + '"';
}

inline constexpr const char* job_row = "(job)";

// The job's path is empty.
inline std::string path_cell(const std::vector<std::string_view>& names) {
    if (names.empty()) return job_row;
    std::string path;
    for (const std::string_view name : names) {
        for (const char character : name) {
            if (character == '/') path += '\\';
            path += character;
        }
        path += '/';
    }
    path.pop_back();
    if (path == job_row) path.insert(path.begin(), '\'');
    return csv_cell(path);
}

}  // namespace jobmeter
