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
        size_t all_bytes = length_bytes() + sizeof(Count);  // so that the last count too can be copied whole
        for (const Count count : counts) all_bytes += length_of(count);
        bytes_.resize(all_bytes);
        uint8_t *lengths = bytes_.data(), *at = lengths + length_bytes();
        for (size_t index = 0; const Count& count : counts) {
            const uint8_t length = length_of(count);
            lengths[index / 2] |= (length - 1) << index % 2 * 4;
            std::memcpy(at, &count, sizeof count);
            at += length;
            ++index;
        }
    }

    std::vector<Count> unpack() const {
        static constexpr auto masks = [] {
            std::array<Count, sizeof(Count)> by_length{0xff};
            for (size_t at = 1; at < by_length.size(); ++at) by_length[at] = by_length[at - 1] << 8 | 0xff;
            return by_length;
        }();
        std::vector<Count> counts(size_);
        const uint8_t *lengths = bytes_.data(), *at = lengths + length_bytes();
        for (size_t index = 0; Count & count : counts) {
            const unsigned further_bytes = lengths[index / 2] >> index % 2 * 4 & 0xf;
            Count with_next = 0;
            std::memcpy(&with_next, at, sizeof with_next);
            count = with_next & masks[further_bytes];
            at += 1 + further_bytes;
            ++index;
        }
        return counts;
    }

private:
    static_assert(std::endian::native == std::endian::little);

    size_t length_bytes() const { return (size_ + 1) / 2; }
    static uint8_t length_of(Count count) {
        return count >> 64 ? sizeof count : (std::bit_width(static_cast<uint64_t>(count) | 1) + 7) / 8;
    }

    size_t size_ = 0;
    std::vector<uint8_t> bytes_;  // each length less one in half a byte, and then the counts
};

}  // namespace jobmeter::record
