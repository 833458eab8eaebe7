#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <vector>

namespace jobmeter::record {

__extension__ using Count = unsigned __int128;

// Counts as a length and as many bytes as they need. The ranks' region rows are most of a run, and this keeps them in
// a third of the memory that plain counts take.
class PackedCounts {
public:
    PackedCounts() = default;

    explicit PackedCounts(const std::vector<Count>& counts) : size_(counts.size()) {
        size_t all_bytes = sizeof(Count);  // so that the last count too can be copied whole
        for (const Count count : counts) all_bytes += 1 + length_of(count);
        bytes_.resize(all_bytes);
        uint8_t *length = bytes_.data(), *at = length + size_;
        for (const Count& count : counts) {
            std::memcpy(at, &count, sizeof count);
            at += * length++ = length_of(count);
        }
    }

    std::vector<Count> unpack() const {
        static constexpr auto masks = [] {
            std::array<Count, 1 + sizeof(Count)> by_length{};
            for (size_t length = 1; length < by_length.size(); ++length)
                by_length[length] = by_length[length - 1] << 8 | 0xff;
            return by_length;
        }();
        std::vector<Count> counts(size_);
        const uint8_t *length = bytes_.data(), *at = length + size_;
        for (Count& count : counts) {
            Count with_next = 0;
            std::memcpy(&with_next, at, sizeof with_next);
            at += *length;
            count = with_next & masks[*length++];
        }
        return counts;
    }

private:
    static_assert(std::endian::native == std::endian::little);

    static uint8_t length_of(Count count) {
        return count >> 64 ? sizeof count : (std::bit_width(static_cast<uint64_t>(count) | 1) + 7) / 8;
    }

    size_t size_ = 0;
    std::vector<uint8_t> bytes_;  // all lengths, and then all counts
};

}  // namespace jobmeter::record
