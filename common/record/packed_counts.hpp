#pragma once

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
        uint8_t* at = bytes_.data();
        for (const Count count : counts) {
            *at = length_of(count);
            std::memcpy(at + 1, &count, sizeof count);
            at += 1 + *at;
        }
    }

    std::vector<Count> unpack() const {
        std::vector<Count> counts(size_);
        const uint8_t* at = bytes_.data();
        for (Count& count : counts) {
            std::memcpy(&count, at + 1, sizeof count);
            count &= ~Count{0} >> (128 - 8 * *at);
            at += 1 + *at;
        }
        return counts;
    }

private:
    static_assert(std::endian::native == std::endian::little);

    static uint8_t length_of(Count count) {
        return count >> 64 ? sizeof count : (std::bit_width(static_cast<uint64_t>(count) | 1) + 7) / 8;
    }

    size_t size_ = 0;
    std::vector<uint8_t> bytes_;
};

}  // namespace jobmeter::record
