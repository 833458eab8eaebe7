#pragma once

#include <fmt/format.h>

#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/os/text.hpp"
#include "common/record/document.hpp"
#include "common/record/record.hpp"

namespace jobmeter::record {

// 146 years, so that a start and a length add up within 64 bits.
inline constexpr uint64_t nanoseconds_limit = uint64_t{1} << 62;

// A place in a JSON document. Reading it as the wrong type throws Damage that names the place. A field points to its
// parent, so it must not outlive that.
class Field {
public:
    explicit Field(const Document& document) : value_(document.root()) {}

    const JsonValue& json() const { return value_; }
    bool is_number() const { return value_.kind == JsonValue::whole || value_.kind == JsonValue::real; }

    // Unless this is of that format, in a version up to `newest`.
    void check_format(std::string_view format, unsigned newest) const {
        if ((*this)["format"].text() != format) (*this)["format"].refuse(format);
        const Count version = (*this)["version"].count();
        if (version > newest) throw Damage(fmt::format("has format version {}, which needs a newer jobmeter", version));
        if (version < 1) (*this)["version"].refuse("at least 1");
    }

    [[noreturn]] void refuse(std::string_view expected) const {
        throw Damage(fmt::format("has a wrong value: {} should be {}", parent_ ? path() : "the document", expected));
    }

    // Empty if absent or null. Of two members with one key, the last counts.
    std::optional<Field> find(std::string_view key) const {
        const std::span<const JsonValue> items = members();
        for (size_t end = items.size(); end > 0; end -= 2) {
            if (items[end - 2].letters() != key) continue;
            if (items[end - 1].kind == JsonValue::null) break;
            return Field{items[end - 1], this, key, 0};
        }
        return std::nullopt;
    }
    Field operator[](std::string_view key) const {
        if (const auto found = find(key)) return *found;
        throw Damage(fmt::format("lacks {}", Field{value_, this, key, 0}.path()));
    }
    template <class T>
    std::optional<T> optional(std::string_view key, T (Field::*read)() const) const {
        const auto found = find(key);
        return found ? std::optional<T>{((*found).*read)()} : std::nullopt;
    }

    // Calls read(key, field) for each member, null or not.
    template <class Read>
    void each_member(Read read) const {
        for (auto rest = members(); !rest.empty(); rest = rest.subspan(2))
            read(std::string{rest[0].letters()}, Field{rest[1], this, rest[0].letters(), 0});
    }

    size_t size() const {
        if (value_.kind != JsonValue::list) refuse("a list");
        return value_.size;
    }
    const Field& of_size(size_t expected) const {
        if (size() != expected) refuse(fmt::format("a list of {}", expected));
        return *this;
    }
    const Field& at_most(size_t limit) const {
        if (size() > limit) refuse(fmt::format("a list of at most {}", limit));
        return *this;
    }
    Field at(size_t index) const { return {value_.items()[index], this, {}, index}; }
    void each(auto read) const {
        for (size_t i = 0, end = size(); i < end; ++i) read(at(i));
    }
    template <class Read>
    auto list(Read read) const {
        std::vector<std::invoke_result_t<Read, const Field&>> items;
        items.reserve(size());
        each([&](const Field& item) { items.push_back(std::invoke(read, item)); });
        return items;
    }

    bool flag() const {
        if (value_.kind != JsonValue::flag) refuse("true or false");
        return value_.number;
    }
    std::string plain_text() const {
        if (value_.kind != JsonValue::text) refuse("text");
        return std::string{value_.letters()};
    }
    std::string text() const { return percent_decode(plain_text()); }
    Count count() const { return value_.kind == JsonValue::whole ? value_.number : respelt_count(); }
    uint64_t below(uint64_t limit) const {
        const Count found = count();
        if (found >= limit) refuse(fmt::format("below {}", limit));
        return found;
    }
    uint64_t nanoseconds() const { return below(nanoseconds_limit); }
    unsigned number() const { return below(uint64_t{1} << 31); }
    int status() const { return static_cast<int>(number()); }
    double amount() const {
        // A sum of differences may end a rounding error below zero.
        const double found = value_.kind == JsonValue::whole  ? static_cast<double>(value_.number)
                             : value_.kind == JsonValue::real ? value_.amount
                                                              : -1;
        if (found < -1e-9 || found > 1e100) refuse("a number from 0 to 1e100");
        return found > 0 ? found : 0;
    }

private:
    Field(const JsonValue& value, const Field* parent, std::string_view key, size_t index)
        : value_(value), parent_(parent), key_(key), index_(index) {}

    std::span<const JsonValue> members() const {
        if (value_.kind != JsonValue::object) refuse("an object");
        return value_.items();
    }

    Count respelt_count() const {
        if (value_.kind == JsonValue::text) {
            if (const auto count = parse_integer<Count>(value_.letters())) return *count;
        } else if (value_.kind == JsonValue::real) {
            // Tools respell 1000000000000000 as 1e15. Above 2^53 they have lost digits in doing so.
            const double number = value_.amount;
            if (number >= 0 && number <= 0x1p53 && number == std::floor(number)) return static_cast<uint64_t>(number);
        }
        refuse("a count (a whole number up to 2^53, or a string of digits)");
    }

    std::string path() const {
        const std::string above = parent_->parent_ ? parent_->path() : "";
        if (key_.empty()) return fmt::format("{}[{}]", above, index_);
        return fmt::format("{}{}{}", above, above.empty() ? "" : ".", key_);
    }

    const JsonValue& value_;
    const Field* parent_ = nullptr;
    std::string_view key_;
    size_t index_ = 0;
};

}  // namespace jobmeter::record
