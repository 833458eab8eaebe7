#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "common/os/text.hpp"
#include "merge/output/reports.hpp"

namespace jobmeter::merge {

// Appends JSON to a text. A library's document would hold neither 128-bit integers nor 100,000 ranks in little memory.
class JsonWriter {
public:
    explicit JsonWriter(std::string& text) : text_(text) {}

    JsonWriter& key(std::string_view name) {
        separate();
        text_.append("\"").append(name).append("\": ");
        first_ = true;
        return *this;
    }

    // The next item starts a line.
    JsonWriter& line(size_t indent) {
        text_.append(first_ ? "\n" : ",\n").append(indent, ' ');
        first_ = true;
        return *this;
    }

    template <class Fill>
    void object(Fill fill) {
        enclose('{', '}', fill);
    }

    template <class Items, class Write>
    void array(const Items& items, Write write) {
        enclose('[', ']', [&] {
            for (const auto& item : items) write(item);
        });
    }

    template <class Items, class Fill>
    void objects(const Items& items, Fill fill) {
        array(items, [&](const auto& item) { object([&] { fill(item); }); });
    }

    template <class T, class Fill>
    void object_or_null(const std::optional<T>& item, Fill fill) {
        item ? object([&] { fill(*item); }) : value(Figure{});
    }

    template <class Items>
    void array(const Items& items) {
        array(items, [&](const auto& item) { value(item); });
    }

    template <class T>
    void value(const std::optional<T>& item) {
        item ? value(*item) : value(Figure{});
    }

    template <class T>
    void value(const T& item) {
        separate();
        if constexpr (std::is_same_v<T, Figure>) {
            item.known() ? append_number(text_, item) : void(text_ += "null");
        } else if constexpr (std::is_same_v<T, bool>) {
            text_ += item ? "true" : "false";
        } else if constexpr (std::is_floating_point_v<T>) {
            append_number(text_, Figure::real(item));
        } else if constexpr (std::is_integral_v<T>) {
            append_number(text_, Figure::whole(item));
        } else {
            quote(item);
        }
    }

    // A number that is already spelt out.
    void number(std::string_view digits) {
        separate();
        text_ += digits;
    }

private:
    void separate() {
        if (!std::exchange(first_, false)) text_ += ", ";
    }

    template <class Fill>
    void enclose(char open, char close, Fill fill) {
        separate();
        text_ += open;
        first_ = true;
        fill();
        text_ += close;
        first_ = false;
    }

    void quote(std::string_view bytes) {
        text_ += '"';
        for (const char byte : as_utf8(bytes)) {
            if (static_cast<unsigned char>(byte) < 0x20 || byte == 0x7f) {
                text_ += fmt::format("\\u{:04x}", static_cast<int>(byte));
            } else {
                if (byte == '"' || byte == '\\') text_ += '\\';
                text_ += byte;
            }
        }
        text_ += '"';
    }

    std::string& text_;
    bool first_ = true;
};

}  // namespace jobmeter::merge
