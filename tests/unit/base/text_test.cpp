#include "common/os/text.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

namespace jobmeter {
namespace {

std::string random_bytes(std::mt19937& random) {
    std::string bytes(random() % 12, '\0');
    for (char& byte : bytes) byte = random() % 4 ? static_cast<char>(random()) : '%';
    return bytes;
}

TEST(PercentEncoding, CarriesAnyBytesAsPrintableAscii) {
    std::mt19937 random(1);
    for (int round = 0; round < 5000; ++round) {
        const std::string bytes = random_bytes(random), text = percent_encode(bytes, " ");
        EXPECT_TRUE(std::all_of(text.begin(), text.end(), [](char c) { return c > ' ' && c < 0x7f; })) << text;
        EXPECT_EQ(percent_decode(text), bytes);
    }
}

TEST(PercentEncoding, LeavesAStrayPercentSignAlone) { EXPECT_EQ(percent_decode("5% %zz %41%4"), "5% %zz A%4"); }

TEST(ShownText, IsAlwaysValidUtf8) {
    std::mt19937 random(2);
    for (int round = 0; round < 5000; ++round) EXPECT_NO_THROW(nlohmann::json(as_utf8(random_bytes(random))).dump());
    EXPECT_EQ(as_utf8("caf\xe9 größe 求解\n"), "caf\\xe9 größe 求解\n");
    EXPECT_EQ(as_utf8("\xc0\xaf\xed\xa0\x80"), "\\xc0\\xaf\\xed\\xa0\\x80");
}

TEST(ShownText, HoldsNothingThatATerminalActsOn) {
    EXPECT_EQ(for_terminal("\x1b[2J\n\xc2\x9b ö"), "\\x1b[2J\\x0a\\xc2\\x9b ö");
}

TEST(ParseInteger, TakesAllOfTheTextOrNothing) {
    EXPECT_EQ(parse_integer<int>("-12"), -12);
    EXPECT_EQ(parse_integer<int>("12 "), std::nullopt);
    EXPECT_EQ(parse_integer<unsigned char>("256"), std::nullopt);
    EXPECT_EQ(parse_integer<int>(""), std::nullopt);
}

}  // namespace
}  // namespace jobmeter
