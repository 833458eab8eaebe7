#pragma once

#include <cstdint>
#include <vector>

#include "merge/base/figure.hpp"

namespace jobmeter::merge {

// Counts at seven bits to the byte. The ranks' region rows are most of a run, and this keeps them in a quarter of the
// memory that plain counts take.
class PackedCounts {
public:
    void push_back(Count count) {
        for (; count >= 0x80; count >>= 7) bytes_.push_back(static_cast<uint8_t>(count) | 0x80);
        bytes_.push_back(static_cast<uint8_t>(count));
    }

    std::vector<Count> unpack() const {
        std::vector<Count> counts;
        counts.reserve(bytes_.size() / 3);
        Count count = 0;
        unsigned shift = 0;
        for (const uint8_t byte : bytes_) {
            count |= Count{byte & 0x7fU} << shift;
            shift += 7;
            if (byte & 0x80) continue;
            counts.push_back(count);
            count = shift = 0;
        }
        return counts;
    }

private:
    std::vector<uint8_t> bytes_;
};

}  // namespace jobmeter::merge
