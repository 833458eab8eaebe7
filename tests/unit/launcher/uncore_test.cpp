// What users type for events and frequencies, and what is concluded from the mesh.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "common/os/error.hpp"
#include "launcher/commands/mesh/die_map.hpp"
#include "launcher/options/control_text.hpp"
#include "launcher/options/events.hpp"
#include "tests/unit/support/fake_kernel.hpp"

namespace jobmeter {
namespace {

TEST(EventText, IsReadInAnyCaseOrSpacingAndNamedIfNeedBe) {
    EXPECT_EQ(parse_event(" UNCORE_IMC/Event = 0X04, name=Read_CAS ,edge/"),
              (UserEvent{"Read_CAS", "uncore_imc", "event=0x04,edge"}));
    EXPECT_EQ(parse_event("cpu/branch-misses/").name, "branch_misses");
    EXPECT_EQ(parse_event("uncore_arb/event=0x81/").name, "uncore_arb_event_0x81");
}

TEST(EventText, ThatIsMalformedOrTakesAMetricsNameIsRefused) {
    for (const char* text :
         {"", "cycles", "cpu/event=1", "cpu//", "cpu/event=1/u", "../cpu/event=1/", "cpu/event=1,name=a b/",
          "cpu/event=1,name=time_s/", "cpu/event=1,name=region/", "cpu/event=1,,/"}) {
        EXPECT_THROW(parse_event(text), Error) << text;
    }
    EXPECT_THROW(parse_events({"a/b,name=x/", "c/d,name=x/"}), Error);
}

TEST(Events, NameBoxesThatAreNumberedByAddressAsOneFamily) {
    FakeKernel kernel("GenuineIntel", 6, 0x55);
    for (const char* box : {"arm_dmc620_10008c000", "arm_dmc620_100080000", "amd_df"}) kernel.add_pmu(box);
    try {
        resolve_events(kernel, {parse_event("dmc/event=1/")});
        ADD_FAILURE();
    } catch (const Error& error) {
        EXPECT_EQ(error.remedy(), "it has: amd_df, arm_dmc620");
    }
}

TEST(Events, AreCheckedAgainstTheNodesOwnPmus) {
    FakeKernel kernel("GenuineIntel", 6, 0x55);
    for (const char* box : {"uncore_imc_0", "uncore_imc_1"})
        kernel.add_pmu(box, {{"events/cas_count_read", "event=0x04,umask=0x03"}});
    const auto remedy_for = [&](const char* text) {
        try {
            return resolve_events(kernel, {parse_event(text)}).of_sockets.at(0).terms;
        } catch (const Error& error) {
            return error.remedy();
        }
    };
    EXPECT_EQ(remedy_for("uncore_imc_1/cas_count_read,umask=1/"), "event=0x04,umask=1");
    EXPECT_EQ(remedy_for("uncore_arb/event=0x81/"), "it has: uncore_imc");
    EXPECT_THAT(remedy_for("uncore_imc/cas_count/"), testing::HasSubstr("named events: cas_count_read"));
    EXPECT_THAT(remedy_for("uncore_imc/event=0x104/"), testing::HasSubstr("config:0-7"));
}

const Control& uncore_row = *find_control("uncore-frequency");

TEST(FrequencyText, ReadsBackInEveryUnit) {
    for (unsigned ratio = 1; ratio <= uncore_row.most_steps; ++ratio) {
        for (const std::string& text :
             {value_text(uncore_row, ratio), fmt::format(" {}00 mhz", ratio), fmt::format("{}e8Hz", ratio)}) {
            EXPECT_EQ(parse_range(uncore_row, text), (StepRange{ratio, ratio})) << text;
        }
    }
    EXPECT_EQ(parse_range(uncore_row, "1.2GHz:2GHz"), (StepRange{12, 20}));
    EXPECT_EQ(parse_series(uncore_row, "1.2GHz:2.4GHz:0.4GHz"), (std::vector<unsigned>{12, 16, 20, 24}));
    EXPECT_EQ(parse_series(uncore_row, "2GHz,1.2GHz"), (std::vector<unsigned>{12, 20}));
}

TEST(FrequencyText, ThatWouldNeedAGuessIsRefused) {
    for (const char* text : {"", "1.8", "1800", "1,8GHz", "1.85GHz", "nanGHz", "-1GHz", "99GHz", "2GHz:1GHz"}) {
        EXPECT_THROW(parse_range(uncore_row, text), Error) << text;
    }
    for (const char* text : {"1,2GHz:2GHz:0,2GHz", "1GHz:2GHz", "2GHz:1GHz:0.1GHz", "1GHz:2GHz:0GHz"})
        EXPECT_THROW(parse_series(uncore_row, text), Error) << text;
}

TEST(MeetingPoint, IsTheOneChaWithTwoActiveLinksAtAnyScaleOrElseUnknown) {
    EXPECT_EQ(meeting_point({{9, 0, 1, 0}, {10, 1, 8, 2}, {0, 0, 9, 0}}), 1);
    EXPECT_EQ(meeting_point({{9e9, 0, 1e9, 0}, {10e9, 1e9, 8e9, 2e9}}), 1);
    EXPECT_EQ(meeting_point({{9, 0, 9, 0}, {10, 0, 8, 0}}), std::nullopt);
    EXPECT_EQ(meeting_point({{9, 0, 5, 0}, {10, 0, 8, 0}}), std::nullopt);
    EXPECT_EQ(meeting_point({{9, 9, 9, 9}}), std::nullopt);
    EXPECT_EQ(meeting_point({{0, 0, 0, 0}}), std::nullopt);
}

}  // namespace
}  // namespace jobmeter
