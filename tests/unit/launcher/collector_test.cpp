#include "launcher/network/collector.hpp"

#include <arpa/inet.h>
#include <gmock/gmock.h>

#include <random>

#include "agent/base/kernel.hpp"
#include "tests/unit/support/temporary_folder.hpp"

namespace jobmeter {
namespace {

class RecordCollector : public InTemporaryFolder {
protected:
    RecordCollector() : run(folder), collector(run, "run", "127.0.0.1") {
        run.create();
        collector.start();
    }

    // Whether the collector says that it has stored it.
    bool send(const std::string& bytes) {
        const Fd connection(socket(AF_INET, SOCK_STREAM, 0));
        const sockaddr_in address{AF_INET, htons(collector.port()), {htonl(INADDR_LOOPBACK)}};
        EXPECT_EQ(connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
        const Nanoseconds deadline = clock_ns() + 30 * second;
        EXPECT_EQ(receive_line(connection.get(), deadline), "run");
        send_all(connection.get(), bytes, deadline);
        shutdown(connection.get(), SHUT_WR);
        char stored = 0;
        return receive_all(connection.get(), &stored, 1, deadline);
    }

    bool send(const std::string& host, Parcel::State state, const std::string& record) {
        return send(header_line({collector.secret(), host, 1, "ab", state, record.size()}) + record);
    }

    std::vector<std::string> files() const { return Kernel().list(run.records()); }

    RunFolder run;
    Collector collector;
};

TEST_F(RecordCollector, ReplacesACheckpointByTheLastRecordAndNeverTheReverse) {
    EXPECT_TRUE(send("n2", Parcel::working, "early"));
    EXPECT_THAT(files(), testing::ElementsAre("n2.socket1.ab.a.json"));
    EXPECT_TRUE(send("n2", Parcel::settled, "last"));
    EXPECT_FALSE(send("n2", Parcel::working, "late"));
    EXPECT_THAT(files(), testing::ElementsAre("n2.socket1.ab.json"));
    EXPECT_EQ(Kernel().read_text(run.records() / files()[0]), "last");
}

TEST_F(RecordCollector, TakesNothingWithoutTheSecretBeyondTheLimitOrCutShort) {
    EXPECT_FALSE(send(header_line({"run", "n2", 1, "ab", Parcel::settled, 1}) + "x"));
    EXPECT_FALSE(send(header_line({collector.secret().substr(1), "n2", 1, "ab", Parcel::settled, 1}) + "x"));
    EXPECT_FALSE(send(header_line({collector.secret(), "n2", 1, "ab", Parcel::settled, largest_record + 1}) + "x"));
    EXPECT_FALSE(send(header_line({collector.secret(), "n2", 1, "ab", Parcel::settled, 9}) + "x"));
    EXPECT_FALSE(send(std::string(5000, 'x')));
    EXPECT_THAT(files(), testing::IsEmpty());
}

TEST_F(RecordCollector, LetsNoSenderChooseAPath) {
    EXPECT_TRUE(send("../report", Parcel::settled, "x"));
    EXPECT_FALSE(send(header_line({collector.secret(), "n2", 1, "/../../x", Parcel::settled, 1}) + "x"));
    EXPECT_THAT(files(), testing::ElementsAre("..%2Freport.socket1.ab.json"));
}

TEST(ParcelHeader, CarriesAnyHostName) {
    std::mt19937 random(14);
    for (int round = 0; round < 500; ++round) {
        Parcel parcel{"secret",      std::string(1 + random() % 64, ' '), int(random() % 8), "1f", Parcel::settled,
                      random() % 999};
        for (char& byte : parcel.host) byte = static_cast<char>(random());
        const std::string line = header_line(parcel);
        EXPECT_EQ(parse_header(line.substr(0, line.find('\n'))), parcel);
    }
}

}  // namespace
}  // namespace jobmeter
