#include "agent/marker/short_name.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <random>

namespace jobmeter::marker {
namespace {

TEST(ShortName, IsRecognisedOnlyWhileItsOwnBytesStay) {
    std::mt19937 random(8);
    alignas(64) char buffer[64];
    for (size_t offset = 0; offset < 8; ++offset) {
        for (size_t length = 0; length < 20; ++length) {
            for (char& letter : buffer) letter = static_cast<char>('a' + random() % 26);
            char* name = buffer + 8 + offset;
            name[length] = '\0';
            ShortName known{};
            known.remember(name);
            const bool fits = offset + length < 16;
            ASSERT_EQ(known.is(name), fits);
            ASSERT_FALSE(known.is(name + 1));
            for (char& letter : buffer) {
                letter ^= 1;
                ASSERT_EQ(known.is(name), fits && (&letter < name || &letter > name + length));
                letter ^= 1;
            }
        }
    }
}

TEST(ShortName, TouchesNoPageThatTheNameHasLeft) {
    const size_t page = sysconf(_SC_PAGESIZE);
    auto* pages =
        static_cast<char*>(mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    char* name = pages + page - 4;
    std::memcpy(name, "crossing", 9);
    ShortName known{};
    known.remember(name);
    munmap(pages + page, page);
    name[3] = '\0';
    EXPECT_FALSE(known.is(name));
    known.remember(name);
    EXPECT_TRUE(known.is(name));
    munmap(pages, page);
}

}  // namespace
}  // namespace jobmeter::marker
