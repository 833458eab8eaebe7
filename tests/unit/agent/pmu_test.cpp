#include "common/hardware/pmu.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "common/os/error.hpp"
#include "tests/unit/support/fake_kernel.hpp"

namespace jobmeter {
namespace {

TEST(CpuList, ReadsBackWhatTheKernelWouldWrite) {
    std::mt19937 random(6);
    for (int round = 0; round < 300; ++round) {
        CpuSet cpus;
        std::vector<std::string> ranges;
        for (int first = random() % 9; first < 300; first += 2 + random() % 90) {
            const int last = first + random() % 2 * (random() % 20);
            ranges.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
            for (; first <= last; ++first) cpus.insert(first);
        }
        EXPECT_EQ(parse_cpu_list(fmt::format("{}\n", fmt::join(ranges, ","))), cpus);
    }
}

TEST(CpuList, RefusesWhatIsNoList) {
    for (const char* text : {"3-1", "a", "1,", "-1", "0-999999999", "1-2-3"})
        EXPECT_EQ(parse_cpu_list(text), std::nullopt) << text;
}

TEST(EventTerms, FillTheirBitsFromTheLowestUp) {
    FakeKernel kernel("GenuineIntel", 6, 0x55);
    kernel.add_pmu(
        "box",
        {{"format/event", "config:0-7,32-35"}, {"format/edge", "config:18"}, {"format/odd", "config1:1,6-10,44"}});
    const perf_event_attr attr = Pmu::find(kernel, "box")->encode("event=0x1a0, umask = 30,edge,odd=0x7f");
    EXPECT_EQ(attr.config, 0x100041ea0);
    EXPECT_EQ(attr.config1, 0x1000000007c2);
}

TEST(EventTerms, ThatThePmuLacksAreRefusedWithWhatItHas) {
    FakeKernel kernel("GenuineIntel", 6, 0x55);
    kernel.add_pmu("box");
    const Pmu pmu = *Pmu::find(kernel, "box");
    for (const char* terms : {"event=0x100", "event=-1", "event=", "event=1,,", "../type=1"})
        EXPECT_THROW(pmu.encode(terms), Error) << terms;
    try {
        pmu.encode("cmask=1");
        ADD_FAILURE();
    } catch (const Error& error) {
        EXPECT_THAT(error.remedy(), testing::HasSubstr("event, umask"));
    }
}

TEST(GroupRead, FailsWhenAMemberHasGoneMissing) {
    FakeKernel kernel("GenuineIntel", 6, 0x55);
    const Fd leader = kernel.open_event({}, 0, -1, -1).fd;
    std::vector<std::uint64_t> values;
    EXPECT_EQ(read_group(kernel, leader.get(), 2, values), ENODATA);
    EXPECT_EQ(read_group(kernel, leader.get(), 1, values), 0);
    EXPECT_EQ(values.size(), 3);
}

}  // namespace
}  // namespace jobmeter
