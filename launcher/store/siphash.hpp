#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

namespace jobmeter {

// The key's 16 bytes, as two little-endian words.
using SipKey = std::array<std::uint64_t, 2>;

// SipHash-2-4, by Aumasson and Bernstein: a hash that nobody can compute without the key.
inline std::uint64_t siphash(const SipKey& key, std::string_view bytes) {
    std::uint64_t a = key[0] ^ 0x736f6d6570736575, b = key[1] ^ 0x646f72616e646f6d;
    std::uint64_t c = key[0] ^ 0x6c7967656e657261, d = key[1] ^ 0x7465646279746573;
    const auto mix = [&](int rounds) {
        for (int round = 0; round < rounds; ++round) {
            a += b;
            c += d;
            b = std::rotl(b, 13) ^ a;
            d = std::rotl(d, 16) ^ c;
            a = std::rotl(a, 32) + d;
            c += b;
            b = std::rotl(b, 17) ^ c;
            d = std::rotl(d, 21) ^ a;
            c = std::rotl(c, 32);
        }
    };
    const auto absorb = [&](std::uint64_t word) {
        d ^= word;
        mix(2);
        a ^= word;
    };
    std::uint64_t word = 0;
    for (size_t at = 0; at < bytes.size(); ++at) {
        word |= std::uint64_t{static_cast<unsigned char>(bytes[at])} << at % 8 * 8;
        if (at % 8 < 7) continue;
        absorb(word);
        word = 0;
    }
    absorb(word | std::uint64_t{bytes.size()} << 56);
    c ^= 0xff;
    mix(4);
    return a ^ b ^ c ^ d;
}

}  // namespace jobmeter
