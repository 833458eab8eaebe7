// JSON text, parsed for reading. Rows of counts are nine tenths of a large run's records, and nlohmann/json would take
// most of a merge's time over them, so it gets only the strings and numbers that are out of the usual. simdjson is no
// faster to speak of, and distributions have it only as a shared library, which every rank would then need and load.
#pragma once

#include <cstdint>
#include <memory_resource>
#include <span>
#include <string_view>

namespace jobmeter::record {

struct JsonValue {
    enum Kind : uint32_t { null, flag, whole, real, text, list, object };

    std::string_view letters() const { return {first_letter, size}; }
    // Of an object: each key, and then its value.
    std::span<const JsonValue> items() const { return {first_item, size}; }

    Kind kind = null;
    uint32_t size = 0;
    union {
        uint64_t number = 0;  // of a flag too
        double amount;
        const char* first_letter;
        const JsonValue* first_item;
    };
};

class Document {
public:
    // Throws Damage. The text is below 4 GiB, and must outlive the document. What is inside the outermost object's
    // member `skipped` is checked, but not kept.
    explicit Document(std::string_view text, std::string_view skipped = {});

    const JsonValue& root() const { return root_; }

    // Adds the members of a JSON object to one of this document. Its earlier members move.
    void add_members(const JsonValue& object, std::string_view text);

private:
    std::pmr::monotonic_buffer_resource memory_;
    JsonValue root_;
};

}  // namespace jobmeter::record
