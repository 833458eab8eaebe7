#pragma once

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "common/os/text.hpp"
#include "common/record/record.hpp"

namespace jobmeter::record {

// 146 years, so that a start and a length add up within 64 bits.
inline constexpr uint64_t nanoseconds_limit = uint64_t{1} << 62;

// A place in a JSON document. Reading it as the wrong type throws Damage that names the place. A field points to its
// parent, so it must not outlive that.
class Field {
public:
    explicit Field(const nlohmann::json& root) : value_(root) {}

    const nlohmann::json& json() const { return value_; }

    [[noreturn]] void refuse(std::string_view expected) const {
        throw Damage(fmt::format("has a wrong value: {} should be {}", parent_ ? path() : "the document", expected));
    }

    // Empty if absent or null.
    std::optional<Field> find(std::string_view key) const {
        if (!value_.is_object()) refuse("an object");
        const auto found = value_.find(key);
        if (found == value_.end() || found->is_null()) return std::nullopt;
        return Field{*found, this, key, 0};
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
        if (!value_.is_object()) refuse("an object");
        for (auto member = value_.begin(); member != value_.end(); ++member) {
            read(member.key(), Field{*member, this, member.key(), 0});
        }
    }

    size_t size() const {
        if (!value_.is_array()) refuse("a list");
        return value_.size();
    }
    const Field& of_size(size_t expected) const {
        if (size() != expected) refuse(fmt::format("a list of {}", expected));
        return *this;
    }
    const Field& at_most(size_t limit) const {
        if (size() > limit) refuse(fmt::format("a list of at most {}", limit));
        return *this;
    }
    Field at(size_t index) const { return {value_[index], this, {}, index}; }
    void each(auto read) const {
        for (size_t i = 0, end = size(); i < end; ++i) read(at(i));
    }
    template <class Read>
    auto list(Read read) const {
        std::vector<std::invoke_result_t<Read, const Field&>> items;
        items.reserve(size());
        for (size_t i = 0; i < value_.size(); ++i) items.push_back(std::invoke(read, at(i)));
        return items;
    }

    bool flag() const {
        if (!value_.is_boolean()) refuse("true or false");
        return value_.get<bool>();
    }
    std::string plain_text() const {
        if (!value_.is_string()) refuse("text");
        return value_.get<std::string>();
    }
    std::string text() const { return percent_decode(plain_text()); }
    Count count() const {
        if (value_.is_number_unsigned()) return value_.get<uint64_t>();
        if (value_.is_string()) {
            if (const auto count = parse_integer<Count>(value_.get_ref<const std::string&>())) return *count;
        } else if (value_.is_number()) {
            // Tools respell 1000000000000000 as 1e15. Above 2^53 they have lost digits in doing so.
            const auto number = value_.get<double>();
            if (number >= 0 && number <= 0x1p53 && number == std::floor(number)) return static_cast<uint64_t>(number);
        }
        refuse("a count (a whole number up to 2^53, or a string of digits)");
    }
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
        const double found = value_.is_number() ? value_.get<double>() : -1;
        if (found < -1e-9 || found > 1e100) refuse("a number from 0 to 1e100");
        return found > 0 ? found : 0;
    }

private:
    Field(const nlohmann::json& value, const Field* parent, std::string_view key, size_t index)
        : value_(value), parent_(parent), key_(key), index_(index) {}

    std::string path() const {
        const std::string above = parent_->parent_ ? parent_->path() : "";
        if (key_.empty()) return fmt::format("{}[{}]", above, index_);
        return fmt::format("{}{}{}", above, above.empty() ? "" : ".", key_);
    }

    const nlohmann::json& value_;
    const Field* parent_ = nullptr;
    std::string_view key_;
    size_t index_ = 0;
};

// Throws Damage unless the text is JSON of this format, in a version up to `newest`.
nlohmann::json parse_document(std::string_view text, std::string_view format,
                              const nlohmann::json::parser_callback_t& keep = nullptr, unsigned newest = 1);

}  // namespace jobmeter::record
