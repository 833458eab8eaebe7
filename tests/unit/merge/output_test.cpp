#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "common/os/text.hpp"
#include "merge/base/workers.hpp"
#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

using ::testing::ContainsRegex;

class Output : public MergeTest {
protected:
    void merge_names(const std::vector<std::string>& names, const std::string& host = "n1") {
        Json record = socket_record(host, 0, {0}, 1);
        set_regions(record, names);
        merge({record});
    }

    std::vector<std::string> column(const std::string& file, const std::string& name) const {
        std::vector<std::string> cells;
        for (CsvRow& row : table(file)) cells.push_back(row[name]);
        return cells;
    }

    size_t files_in_folder() const {
        return std::distance(std::filesystem::directory_iterator{path()}, std::filesystem::directory_iterator{});
    }
};

TEST_F(Output, JsonKeepsNamesAsTheyAreAndShowsOtherBytesInHex) {
    const std::vector<std::string> names{"\x1b[2J", "\"q\\", "=1+1", "größe-求解", "line\nbreak", "100%"};
    merge_names(names);
    for (const std::string& name : names) EXPECT_EQ(region({name})["calls"], 1);
    merge_names({"caf\xe9"});
    EXPECT_EQ(region({"caf\\xe9"})["calls"], 1);
}

TEST_F(Output, CsvQuotesNamesEscapesSlashesAndDisarmsFormulas) {
    merge_names({"(job)", "+1", "-1", "=SUM(1)", "@x", "a, \"b\"", "a/b", "line\r\nbreak"}, "=host");
    EXPECT_THAT(column("report.csv", "region"),
                ElementsAre("(job)", "'(job)", "'+1", "'-1", "'=SUM(1)", "'@x", "a, \"b\"", "a\\/b", "line\r\nbreak"));
    EXPECT_EQ(table("ranks.csv")[0]["host"], "'=host");
}

TEST_F(Output, RanksCsvHasEachRankInEachRegionInOrder) {
    merge({socket_record("n1", 0, {1}, 2), socket_record("n2", 0, {0}, 2)});
    EXPECT_THAT(column("ranks.csv", "region"),
                ElementsAre("(job)", "solve", "solve/halo", "(job)", "solve", "solve/halo"));
    EXPECT_THAT(column("ranks.csv", "host"), ElementsAre("n2", "n2", "n2", "n1", "n1", "n1"));
    EXPECT_THAT(column("report.csv", "time_s"), ElementsAre("10.0", "6.0", "2.0"));
}

TEST_F(Output, TheSummaryIsATreeWhoseUnmarkedRowClosesTheSum) {
    Json record = lone_record();
    record["counters"]["dram_energy"]["unconfirmed"] = true;
    merge({record});
    EXPECT_THAT(summary, ContainsRegex("\nsolve +1 +6.00 +60.0 +1100 +73.3 +183 +~110 +80.0 +2.00\n"
                                       "  halo +4 +2.00 +20.0 +300 +20.0 +150 +~30.0 +48.0 +2.00\n"
                                       "\\(unmarked\\) +4.00 +40.0 +400 +26.7 +100 +~40.0 +24.0 +1.00\n"
                                       "\\(job\\) +10.0 +100.0 +1500 +100.0 "));
    EXPECT_THAT(summary, HasSubstr("~ may be off by more than 10%"));
}

TEST_F(Output, WithTimesAloneTheSummaryShowsCallsAndImbalanceAndEachCauseOnce) {
    Json record = socket_record("n1", 0, {0, 1}, 2);
    for (const char* counter : {"package_energy", "dram_energy", "memory_read", "memory_write", "uncore_clock"}) {
        set_unavailable(record, counter, "denied", "grant cap_perfmon");
    }
    record["ranks"][1]["regions"][1][2] = 6 * second;
    merge({record});
    EXPECT_THAT(summary, ContainsRegex("  halo +8 +2 +4.00 +40.0 +2.00 +6.00 +1 +50  imbalance\n"));
    EXPECT_THAT(summary, HasSubstr("CPU time 18.0 s"));
    EXPECT_THAT(summary, Not(HasSubstr("GB/s")));
    EXPECT_THAT(summary, HasSubstr("Not measured\n"
                                   "  package energy, DRAM energy, memory bandwidth, uncore frequency: denied\n"
                                   "    remedy: grant cap_perfmon\n"
                                   "  cycles, instructions, core frequency, FLOPs, top-down: no core PMU\n"
                                   "    remedy: use real hardware\n"));
}

TEST_F(Output, TheSummaryShortensLongAndWideNamesAndShowsEscapesAsText) {
    std::string wide;
    for (int i = 0; i < 100; ++i) wide += "求";
    merge_names({wide, std::string(1023, 'x') + "1", "\x1b[2Jclear"}, std::string(200, 'h'));
    EXPECT_THAT(summary, HasSubstr("\\x1b[2Jclear"));
    EXPECT_THAT(summary, ContainsRegex("xx\\.\\.\\.x+1 "));
    std::set<size_t> widths;
    for (const std::string_view line : split(summary, '\n')) {
        const size_t wide_characters = std::ranges::count(line, wide[0]);  // of three bytes and two columns each
        if (line.starts_with("求") || line.starts_with("xx")) widths.insert(line.size() - wide_characters);
    }
    EXPECT_EQ(widths.size(), 1);
}

TEST_F(Output, TheSummaryOfManyRegionsIsBoundedAndSaysSo) {
    std::vector<std::string> names(299);
    for (size_t i = 0; i < names.size(); ++i) names[i] = std::to_string(i);
    merge_names(names);
    EXPECT_LT(split(summary, '\n').size(), 70);
    EXPECT_THAT(summary, HasSubstr("40 largest of 299 regions"));
    EXPECT_THAT(summary, ContainsRegex("\\(259 more\\) +259 +8.63 +86.3 +1295 "));
}

TEST_F(Output, AFailedWriteLeavesTheOldReportsAndNothingElse) {
    merge({lone_record()});
    const std::string before = all_reports();
    Json changed = lone_record();
    set_regions(changed, {"other"});
    put(changed);
    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit room_for_the_csv_files{4096, usual.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &room_for_the_csv_files);
    const std::string said = refusal({path()});
    setrlimit(RLIMIT_FSIZE, &usual);
    std::signal(SIGXFSZ, handler);
    EXPECT_THAT(said, HasSubstr("report.html: File too large"));
    EXPECT_EQ(all_reports(), before);
    EXPECT_EQ(files_in_folder(), 6);
}

TEST_F(Output, MergesOfOneFolderAtOnceNeverShowAHalfWrittenReport) {
    merge({lone_record()});
    const std::string whole = all_reports();
    const auto merge_and_look = [&] {
        for (int i = 0; i < 20; ++i) {
            write_reports({path()});
            EXPECT_EQ(all_reports(), whole);
        }
    };
    std::thread other{merge_and_look};
    merge_and_look();
    other.join();
    EXPECT_EQ(files_in_folder(), 6);
}

std::string progress_after(std::chrono::seconds quiet_for) {
    std::string text(400, '\0');
    std::FILE* stream = fmemopen(text.data(), text.size(), "w");
    Workers{1, stream, quiet_for}.in_order(
        "reading", 4, [](size_t) { return 0; }, [](size_t, int) {});
    std::fclose(stream);
    return text.substr(0, text.find('\0'));
}

TEST(Progress, AppearsOnlyAfterTheQuietTimeAndIsWipedAtTheEnd) {
    EXPECT_EQ(progress_after(std::chrono::hours{1}), "");
    EXPECT_THAT(progress_after({}), ContainsRegex("^\rjobmeter: reading, 25%.*\r +\r$"));
}

TEST(Threads, HandOnTheFirstFailureAndConsumeNothingAfterIt) {
    size_t consumed = 0;
    const auto produce = [](size_t i) { return i == 10 ? throw std::range_error("ten") : i; };
    EXPECT_THROW(Workers{4}.in_order("", 100, produce, [&](size_t, size_t i) { EXPECT_EQ(i, consumed++); }),
                 std::range_error);
    EXPECT_LE(consumed, 10);
}

}  // namespace
}  // namespace jobmeter::merge::testing
