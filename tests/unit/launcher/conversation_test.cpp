#include "launcher/store/conversation.hpp"

#include <gmock/gmock.h>

#include <numeric>

#include "launcher/store/wire.hpp"

namespace jobmeter {
namespace {

// The reference implementation's vectors: the key is the bytes 0 to 15, and a message is the bytes from 0 on.
TEST(SipHash, GivesThePublishedValues) {
    const std::pair<size_t, std::uint64_t> vectors[] = {{0, 0x726fdb47dd0e0e31},  {1, 0x74f839c593dc67fd},
                                                        {7, 0xab0200f58b01d137},  {8, 0x93f5f5799a932462},
                                                        {15, 0xa129ca6149be45e5}, {63, 0x958a324ceb064572}};
    for (const auto& [length, hash] : vectors) {
        std::string message(length, '\0');
        std::iota(message.begin(), message.end(), '\0');
        EXPECT_EQ(siphash({0x0706050403020100, 0x0f0e0d0c0b0a0908}, message), hash) << length;
    }
}

// One end of a conversation, whose wire the test holds.
class End {
public:
    static constexpr const char* right_secret = "00112233445566778899aabbccddeeff";

    explicit End(std::string_view secret = right_secret, std::string_view run = "run", in_addr_t address = 1,
                 in_port_t port = 1) {
        int sockets[2];
        EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets), 0);
        wire_ = Fd(sockets[0]);
        conversation_.emplace(Fd(sockets[1]), secret, run, sockaddr_in{AF_INET, port, {address}});
    }

    // Without a text, a challenge.
    std::string says(std::string_view text = "") {
        const Nanoseconds deadline = clock_ns() + 30 * second;
        EXPECT_TRUE(text.empty() ? conversation_->challenge(deadline) : conversation_->say(text, deadline));
        std::string line(1000, '\0');
        line.resize(recv(wire_.get(), line.data(), line.size(), 0));
        return line;
    }

    std::optional<std::string> hears(std::string_view line) {
        send_all(wire_.get(), line, clock_ns() + 30 * second);
        return conversation_->hear(0);
    }

private:
    Fd wire_;
    std::optional<Conversation> conversation_;
};

TEST(Conversations, CarryTextAndNeverTheSecret) {
    End node, collector;
    const std::string hello = node.says();
    EXPECT_TRUE(collector.hears(hello));
    const std::string greeting = collector.says();
    EXPECT_TRUE(node.hears(greeting));
    const std::string header = node.says("some words");
    EXPECT_EQ(collector.hears(header), "some words");
    EXPECT_THAT(hello + greeting + header, testing::Not(testing::ContainsRegex("00112233|ccddeeff")));
}

TEST(Conversations, NeedTheSameSecretRunAndAddress) {
    const std::string hello = End().says();
    EXPECT_TRUE(End().hears(hello));
    EXPECT_FALSE(End("10112233445566778899aabbccddeeff").hears(hello));
    EXPECT_FALSE(End("00112233445566778899aabbccddeefe").hears(hello));
    EXPECT_FALSE(End(End::right_secret, "other").hears(hello));
    EXPECT_FALSE(End(End::right_secret, "run", 2).hears(hello));
    EXPECT_FALSE(End(End::right_secret, "run", 1, 2).hears(hello));
}

TEST(Conversations, RefuseWhatIsEchoedOrWasSaidInAnother) {
    End node, collector, later_node, later_collector, echoed;
    const std::string hello = node.says();
    collector.hears(hello);
    const std::string greeting = collector.says();
    node.hears(greeting);

    later_node.says();
    EXPECT_FALSE(later_node.hears(greeting));
    later_collector.hears(hello);
    later_collector.says();
    EXPECT_FALSE(later_collector.hears(node.says("header")));
    EXPECT_FALSE(echoed.hears(echoed.says()));
}

TEST(Conversations, RefuseALineWithAnyByteChanged) {
    const std::string line = End().says("n2 1 ab s 100");
    for (size_t at = 0; at < line.size(); ++at) {
        std::string changed = line;
        changed[at] ^= 1;
        EXPECT_FALSE(End().hears(changed)) << at;
    }
}

}  // namespace
}  // namespace jobmeter
