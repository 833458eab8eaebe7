#include "common/record/document.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "common/record/record.hpp"

namespace jobmeter::record {
namespace {

constexpr int max_json_depth = 32;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// Reads the next eight letters if all are digits. It joins neighbouring digits, then pairs, and then fours.
[[gnu::always_inline]] inline bool read_eight_digits(std::string_view letters, uint64_t& number) {
    static_assert(std::endian::native == std::endian::little);
    constexpr uint64_t each_byte = 0x0101010101010101;
    uint64_t word = 0;
    if (letters.size() >= sizeof word) std::memcpy(&word, letters.data(), sizeof word);
    word ^= '0' * each_byte;
    if ((word | (word + 6 * each_byte)) & 0xf0 * each_byte) return false;
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
    number = (word * 10000 + (word >> 32)) & 0xffffffff;
    return true;
}

template <class Item>
const Item* copy_into(std::pmr::memory_resource& memory, const Item* items, size_t count) {
    Item* copy = std::pmr::polymorphic_allocator<Item>{&memory}.allocate(count);
    std::uninitialized_copy_n(items, count, copy);
    return copy;
}

class Parser {
public:
    Parser(std::string_view text, std::string_view skipped, std::pmr::memory_resource& memory)
        : text_(text), skipped_(skipped), memory_(memory) {}

    JsonValue whole_text() {
        constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
        if (text_.starts_with(byte_order_mark)) at_ = byte_order_mark.size();
        const JsonValue root = value(0, true);
        if (next() || at_ < text_.size()) fail(at_);
        return root;
    }

private:
    [[noreturn]] void fail(size_t at) const {
        if (at >= text_.size()) throw Damage(fmt::format("is cut off after {} bytes", text_.size()));
        throw Damage(fmt::format("is not JSON at byte {}", at + 1));
    }

    char letter_at(size_t at) const { return at < text_.size() ? text_[at] : '\0'; }

    // Passes over white space.
    char next() {
        for (;; ++at_) {
            const char letter = letter_at(at_);
            if (letter > ' ' || (letter != ' ' && letter != '\n' && letter != '\r' && letter != '\t')) return letter;
        }
    }

    void expect(char letter) {
        if (next() != letter) fail(at_);
        ++at_;
    }

    [[gnu::always_inline]] JsonValue value(int depth, bool is_kept) {
        const char letter = next();
        if (is_digit(letter)) return number();
        if (letter == '"') return string();
        if (letter == '[' || letter == '{') return container(letter == '{', depth + 1, is_kept);
        return word();
    }

    JsonValue container(bool is_object, int depth, bool is_kept) {
        if (depth > max_json_depth) throw Damage(fmt::format("is nested over {} levels deep", max_json_depth));
        const char closing = is_object ? '}' : ']';
        const size_t first = open_items_.size();
        for (++at_; next() != closing;) {
            if (open_items_.size() > first) expect(',');
            bool is_skipped = false;
            if (is_object) {
                if (next() != '"') fail(at_);
                is_skipped =
                    open_items_.emplace_back(string()).letters() == skipped_ && depth == 1 && !skipped_.empty();
                expect(':');
            }
            const JsonValue item = value(depth, is_kept && !is_skipped);
            open_items_.push_back(item);
        }
        ++at_;
        const auto size = static_cast<uint32_t>(is_kept ? open_items_.size() - first : 0);
        const JsonValue* items = size ? copy_into(memory_, &open_items_[first], size) : nullptr;
        open_items_.resize(first);
        return {.kind = is_object ? JsonValue::object : JsonValue::list, .size = size, .first_item = items};
    }

    JsonValue string() {
        size_t end = at_ + 1;
        bool is_plain = true;
        for (; end < text_.size() && text_[end] != '"'; ++end) {
            const auto byte = static_cast<unsigned char>(text_[end]);
            is_plain = is_plain && byte >= ' ' && byte < 0x80 && byte != '\\';
            end += byte == '\\';
        }
        if (!is_plain || end >= text_.size()) return by_library(end + 1);
        const size_t start = std::exchange(at_, end + 1) + 1;
        return {.kind = JsonValue::text, .size = static_cast<uint32_t>(end - start), .first_letter = &text_[start]};
    }

    [[gnu::always_inline]] JsonValue number() {
        constexpr size_t most_digits = 19;  // which always fit 64 bits
        uint64_t whole = 0;
        size_t end = at_ + (read_eight_digits(text_.substr(at_), whole) ? 8 : 0);
        for (; end < text_.size() && is_digit(text_[end]); ++end) whole = 10 * whole + (text_[end] - '0');
        if (end - at_ > most_digits || (end - at_ > 1 && text_[at_] == '0')) return word();
        if (const char after = letter_at(end); after == '.' || after == 'e' || after == 'E') return real(end);
        at_ = end;
        return {.kind = JsonValue::whole, .number = whole};
    }

    JsonValue real(size_t end_of_digits) {
        double amount = 0;
        const auto [last, error] = std::from_chars(&text_[at_], text_.data() + text_.size(), amount);
        const size_t end = last - text_.data();
        const bool lacks_digits = !is_digit(letter_at(end_of_digits + 1)) || std::tolower(letter_at(end) & 0x7f) == 'e';
        if (error != std::errc{} || lacks_digits) return word();
        at_ = end;
        return {.kind = JsonValue::real, .amount = amount};
    }

    JsonValue word() {
        const std::string_view letters = text_.substr(at_, text_.find_first_of(",]} \n\r\t", at_) - at_);
        if (letters != "null" && letters != "true" && letters != "false") return by_library(at_ + letters.size());
        at_ += letters.size();
        return {.kind = letters == "null" ? JsonValue::null : JsonValue::flag, .number = letters == "true"};
    }

    // The string or number up to `end`.
    JsonValue by_library(size_t end) {
        const size_t start = std::exchange(at_, end);
        const std::string_view letters = text_.substr(start, end - start);
        // The library would take a zero byte for the end of the text, and pass over a byte order mark.
        if (const size_t zero = letters.find('\0'); zero != std::string_view::npos) fail(start + zero);
        if (letter_at(start) & 0x80) fail(start);
        try {
            const auto json = nlohmann::json::parse(letters);
            if (json.is_number_unsigned()) return {.kind = JsonValue::whole, .number = json.get<uint64_t>()};
            if (json.is_number()) return {.kind = JsonValue::real, .amount = json.get<double>()};
            const auto& bytes = json.get_ref<const std::string&>();
            return {.kind = JsonValue::text,
                    .size = static_cast<uint32_t>(bytes.size()),
                    .first_letter = copy_into(memory_, bytes.data(), bytes.size())};
        } catch (const nlohmann::json::parse_error& error) {
            fail(start + error.byte - 1);
        } catch (const nlohmann::json::out_of_range&) {
            throw Damage("holds a number too large for any count");
        }
    }

    std::string_view text_, skipped_;
    std::pmr::memory_resource& memory_;
    size_t at_ = 0;
    std::vector<JsonValue> open_items_;  // of all the lists and objects that have begun and not ended
};

}  // namespace

Document::Document(std::string_view text, std::string_view skipped) {
    if (text.find_first_not_of(" \n\r\t") == std::string_view::npos) throw Damage("is empty");
    if (text.find_first_not_of('\0') == std::string_view::npos) throw Damage("holds only zero bytes");
    root_ = Parser{text, skipped, memory_}.whole_text();
}

void Document::add_members(const JsonValue& object, std::string_view text) {
    const JsonValue added =
        Parser{{copy_into(memory_, text.data(), text.size()), text.size()}, {}, memory_}.whole_text();
    std::vector all(object.items().begin(), object.items().end());
    all.insert(all.end(), added.items().begin(), added.items().end());
    auto& own = const_cast<JsonValue&>(object);
    own.first_item = copy_into(memory_, all.data(), all.size());
    own.size = all.size();
}

}  // namespace jobmeter::record
