#include <fstream>

#include "common/os/error.hpp"
#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

class Diff : public MergeTest {
protected:
    std::string against(const Json& before, const Json& after, bool as_json = false) {
        put(before);
        other_.put(after);
        write_reports({path()});
        write_reports({other_.path()});
        return diff(path(), other_.path() / "report.json", as_json);
    }

    std::string refusal_of(const std::string& text) {
        std::filesystem::remove(other_.path() / "report.json");
        if (!text.empty()) std::ofstream{other_.path() / "report.json"} << text;
        try {
            return diff(path(), other_.path(), false);
        } catch (const Error& error) {
            return std::string{error.what()} + "; " + error.remedy();
        }
    }

private:
    RunFolder other_;
};

TEST_F(Diff, ChangesAreSignedMarkedIfEstimatedAndMissingIfASideIs) {
    Json after = lone_record();
    after["ranks"][0]["regions"][1][2] = second;
    after["counters"]["package_energy"]["unconfirmed"] = true;
    set_unavailable(after, "memory_read", "denied", "ask");
    EXPECT_THAT(
        against(lone_record(), after),
        ::testing::ContainsRegex("\nsolve/halo +2.00 +1.00 +-50.0% +20 +10 +-10.0 +300 +~300 +~\\+0.0% +48.0 +- +-\n"));
    const Json halo = Json::parse(against(lone_record(), after, true))["regions"][1]["metrics"];
    EXPECT_EQ(halo["time_s"]["change_percent"], -50);
    EXPECT_EQ(halo["package_energy_j"]["estimated"], true);
    EXPECT_THAT(halo["memory_bytes"]["change_percent"], IsNull());
}

TEST_F(Diff, RegionsOfOneRunAndOtherMachinesAreNamedAsText) {
    Json after = socket_record("n1", 0, {0, 1}, 2);
    set_regions(after, {"solve", "\x1b[2J100%41"});
    after["machine"]["processor"] = "EPYC";
    const std::string text = against(lone_record(), after);
    EXPECT_THAT(text, HasSubstr("Only in A: solve/halo (2.00 s)\nOnly in B: \\x1b[2J100%41 (3.33 s)\n"));
    EXPECT_THAT(text, HasSubstr("the rank counts differ: 1 in A, 2 in B"));
    EXPECT_THAT(text, HasSubstr("the processors differ: Xeon in A, EPYC in B"));
}

TEST_F(Diff, AnEventThatStartsFromZeroHasNoPerCent) {
    Json before = lone_record(), after = lone_record();
    before["counters"]["event:misses"] = steady_counter(1, {4, 0, 4, 2}, {0, 0, 0, 0});
    after["counters"]["event:misses"] = steady_counter(1, {4, 0, 4, 2}, {50, 0, 50, 50});
    EXPECT_THAT(against(before, after), ::testing::ContainsRegex("misses\n.* 0 +500 +-\n"));
}

TEST_F(Diff, AnAbsentDamagedOrNewerReportIsRefusedWithCauseAndRemedy) {
    merge({lone_record()});
    EXPECT_THAT(refusal_of(""), HasSubstr("report.json cannot be read: No such file or directory; name a run folder"));
    EXPECT_THAT(refusal_of(report.dump().substr(0, 500)), HasSubstr("is cut off"));
    EXPECT_THAT(refusal_of(lone_record().dump()), HasSubstr("format should be jobmeter-report"));
    report["regions"][1]["metrics"]["time_s"] = "fast";
    EXPECT_THAT(refusal_of(report.dump()), HasSubstr("regions[1].metrics.time_s should be a number"));
    report["version"] = 2;
    EXPECT_THAT(refusal_of(report.dump()), HasSubstr("needs a newer jobmeter"));
}

}  // namespace
}  // namespace jobmeter::merge::testing
