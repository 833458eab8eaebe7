#include "launcher/store/collector.hpp"

#include <arpa/inet.h>
#include <gmock/gmock.h>

#include <random>

#include "common/os/kernel.hpp"
#include "tests/unit/support/temporary_folder.hpp"

namespace jobmeter {
namespace {

class RecordCollector : public InTemporaryFolder {
protected:
    RecordCollector() : run(folder), collector(std::in_place, run, "run", "127.0.0.1") {
        run.create();
        collector->start();
    }

    Conversation dial(std::string_view secret) {
        Fd connection(socket(AF_INET, SOCK_STREAM, 0));
        const sockaddr_in address{AF_INET, htons(collector->port()), {htonl(INADDR_LOOPBACK)}};
        EXPECT_EQ(connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
        return {std::move(connection), secret, "run", address};
    }

    Conversation announce(const Parcel& parcel) {
        Conversation call = dial(collector->secret());
        EXPECT_TRUE(call.challenge(deadline) && call.hear(deadline) && call.say(header_of(parcel), deadline));
        return call;
    }

    // Whether the collector says that it has stored it.
    bool complete(Conversation call, const std::string& record) const {
        send_all(call.socket(), record, deadline);
        shutdown(call.socket(), SHUT_WR);
        return call.hear(deadline) == "stored";
    }

    bool send(const std::string& host, Parcel::State state, const std::string& record) {
        return complete(announce({host, "socket1", "ab", state, record.size()}), record);
    }

    void wait_for_a_file() const {
        while (files().empty() && clock_ns() < deadline) std::this_thread::yield();
    }

    std::vector<std::string> files() const { return Kernel().list(run.records()); }

    const Nanoseconds deadline = clock_ns() + 30 * second;
    RunFolder run;
    std::optional<Collector> collector;
};

TEST_F(RecordCollector, ReplacesACheckpointByTheLastRecordAndNeverTheReverse) {
    EXPECT_TRUE(send("n2", Parcel::working, "early"));
    EXPECT_THAT(files(), testing::ElementsAre("n2.socket1.ab.a.json"));
    EXPECT_TRUE(send("n2", Parcel::working, "next"));
    EXPECT_EQ(Kernel().read_text(run.records() / "n2.socket1.ab.b.json"), "early");
    EXPECT_TRUE(send("n2", Parcel::settled, "last"));
    EXPECT_FALSE(send("n2", Parcel::working, "late"));
    EXPECT_THAT(files(), testing::ElementsAre("n2.socket1.ab.json"));
    EXPECT_EQ(Kernel().read_text(run.records() / files()[0]), "last");
}

TEST_F(RecordCollector, DropsACheckpointThatTheLastRecordOvertook) {
    Conversation slow = announce({"n2", "socket1", "ab", Parcel::working, 4});
    wait_for_a_file();
    EXPECT_TRUE(send("n2", Parcel::settled, "last"));
    EXPECT_FALSE(complete(std::move(slow), "late"));
    EXPECT_THAT(files(), testing::ElementsAre("n2.socket1.ab.json"));
}

TEST_F(RecordCollector, TakesNothingBeyondTheLimitOrCutShort) {
    EXPECT_FALSE(complete(announce({"n2", "socket1", "ab", Parcel::settled, largest_record + 1}), "x"));
    EXPECT_FALSE(complete(announce({"n2", "socket1", "ab", Parcel::settled, 9}), "x"));
    EXPECT_THAT(files(), testing::IsEmpty());
}

TEST_F(RecordCollector, HangsUpOnAStrangerWithoutAWord) {
    Conversation guessing = dial("0123"), babbling = dial("");
    guessing.challenge(deadline);
    send_all(babbling.socket(), std::string(5000, 'x'), deadline);
    for (const int stranger : {guessing.socket(), babbling.socket()}) {
        char word = 0;
        EXPECT_FALSE(receive_all(stranger, &word, 1, deadline));
    }
    EXPECT_LT(clock_ns(), deadline);
}

TEST_F(RecordCollector, MakesItsFolderAgain) {
    std::filesystem::remove_all(folder);
    EXPECT_TRUE(send("n2", Parcel::settled, "last"));
    EXPECT_THAT(files(), testing::ElementsAre("n2.socket1.ab.json"));
}

TEST_F(RecordCollector, WaitsForNoSlowSenderWhileItWorksOrWhenItEnds) {
    std::vector<Conversation> slow;
    slow.reserve(40);
    for (int socket = 0; socket < 40; ++socket)
        slow.push_back(announce({"n3", "socket" + std::to_string(socket), "ab", Parcel::working, 9}));
    EXPECT_TRUE(send("n2", Parcel::settled, "last"));
    const Nanoseconds ending = clock_ns();
    collector.reset();
    EXPECT_LT(clock_ns() - ending, 5 * second);
    EXPECT_THAT(files(), testing::ElementsAre("n2.socket1.ab.json"));
}

TEST_F(RecordCollector, LetsNoSenderChooseAPath) {
    EXPECT_TRUE(send("../report", Parcel::settled, "x"));
    EXPECT_FALSE(complete(announce({"n2", "socket1", "/../../x", Parcel::settled, 1}), "x"));
    for (const char* device : {"gpu=../x", "gpu=a/b", "../gpu=a", "fan=1", "socket"})
        EXPECT_FALSE(parse_header(header_of({"n2", device, "ab"}))) << device;
    EXPECT_THAT(files(), testing::ElementsAre("..%2Freport.socket1.ab.json"));
}

TEST(ParcelHeader, CarriesAnyHostName) {
    std::mt19937 random(14);
    for (int round = 0; round < 500; ++round) {
        Parcel parcel{std::string(1 + random() % 64, ' '), "gpu=0000%3A3b%3A00%2E0", "1f", Parcel::settled,
                      random() % 999};
        for (char& byte : parcel.host) byte = static_cast<char>(random());
        const std::string header = header_of(parcel);
        EXPECT_EQ(header.find('\n'), std::string::npos);
        EXPECT_EQ(parse_header(header), parcel);
    }
}

}  // namespace
}  // namespace jobmeter
