#include <bit>
#include <clocale>
#include <random>

#include "common/os/text.hpp"
#include "common/record/packed_counts.hpp"
#include "merge/base/figure.hpp"
#include "merge/model/socket_figures.hpp"
#include "merge/output/reports.hpp"
#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

class Numbers : public MergeTest {
protected:
    // Merges with one field spelled as given.
    void merge_spelled(const std::string& counter, const std::string& field, const std::string& spelling) {
        Json record = lone_record();
        record["counters"][counter]["count"] = 1ULL << 32;
        record["counters"][counter]["scale"] = 1;
        record["counters"][counter][field] = "HERE";
        std::string text = record.dump();
        put_text("n1.socket0.a1.json", text.replace(text.find("\"HERE\""), 6, spelling));
        merge();
    }
};

Count random_count(std::mt19937_64& random) { return (Count{random()} << 64 | random()) >> random() % 128; }

TEST_F(Numbers, CountsBeyondADoubleSurviveFromRecordToCsv) {
    for (const std::string count : {"9007199254740993", "18446744073709551615"}) {
        Json record = lone_record();
        record["counters"]["memory_read"]["count"] = count;
        record["counters"]["memory_read"]["scale"] = 1;
        set_core(record, "none", 0, {{"cycles", "instructions"}}, {count, count, count, 5});
        record["ranks"][0]["regions"][0][1] = count;
        add_reading(record["ranks"][0]["regions"][0], 1, 6 * second, 0, {count, count, count, 5});
        merge({record});
        EXPECT_EQ(job("memory_read_bytes").dump(), count);
        EXPECT_EQ(table("report.csv")[0]["memory_read_bytes"], count);
        EXPECT_EQ(table("report.csv")[1]["cycles"], count);
        EXPECT_EQ(table("report.csv")[1]["calls"], count);
        EXPECT_EQ(table("ranks.csv")[1]["cycles"], count);
    }
}

TEST_F(Numbers, SumsBeyond64BitsAreExactPlainDigits) {
    std::vector records{socket_record("n1", 0, {0}, 2), socket_record("n2", 0, {1}, 2)};
    for (Json& record : records) record["counters"]["memory_read"]["count"] = "18446744073709551615";
    merge(records);
    EXPECT_EQ(table("report.csv")[0]["memory_read_bytes"], "2361183241434822606720");
    EXPECT_THAT(read_file(path() / "report.json"), HasSubstr("\"memory_read_bytes\": 2361183241434822606720,"));
    Count parts = 0;
    for (CsvRow& row : table("report.csv")) parts += *parse_integer<Count>(row["exclusive_memory_read_bytes"]);
    EXPECT_EQ(fmt::to_string(parts), "2361183241434822606720");
}

TEST_F(Numbers, ASumBeyond112BitsIsMissingAndNotWrapped) {
    std::vector records{socket_record("n1", 0, {0}, 2), socket_record("n2", 0, {1}, 2)};
    for (Json& record : records) record["counters"]["memory_read"]["count"] = fmt::to_string((Count{3} << 110) / 64);
    merge(records);
    EXPECT_THAT(job("memory_read_bytes"), IsNull());
    EXPECT_THAT(reasons("memory_read_bytes"), ElementsAre(HasSubstr("too large")));
}

TEST_F(Numbers, EverySpellingIsReadRightlyAlsoUnderADecimalComma) {
    setenv("LOCPATH", JOBMETER_TEST_LOCALES, 1);
    std::vector<std::string> reports;
    for (const char* locale : {"de_DE", "C"}) {
        ASSERT_TRUE(std::setlocale(LC_ALL, locale));
        ASSERT_STREQ(std::localeconv()->decimal_point, reports.empty() ? "," : ".");
        merge_spelled("package_energy", "scale", "2.3283064365386963e-10");
        EXPECT_EQ(table("report.csv")[0]["package_energy_j"], "1.0");
        for (const char* five : {"5", "5.0", "0.5e1"}) {
            merge_spelled("package_energy", "scale", five);
            EXPECT_EQ(job("package_energy_j"), 5 * 0x1p32);
            merge_spelled("memory_read", "count", five);
            EXPECT_EQ(job("memory_read_bytes").dump(), "5");
        }
        merge_spelled("memory_read", "count", "1e15");
        EXPECT_EQ(job("memory_read_bytes").dump(), "1000000000000000");
        reports.push_back(all_reports() + summary);
    }
    EXPECT_EQ(reports[0], reports[1]);
}

TEST(Spelling, RealsReadBackAsTheSameReal) {
    std::mt19937_64 random{1};
    for (int i = 0; i < 20000; ++i) {
        const double value = i % 2 ? std::bit_cast<double>(random() >> 1) : static_cast<double>(random() >> i % 64);
        if (!std::isfinite(value)) continue;
        std::string text;
        append_number(text, Figure::real(value));
        ASSERT_EQ(std::strtod(text.c_str(), nullptr), value) << text;
        ASSERT_NE(text.find_first_of(".e"), std::string::npos) << text;
    }
}

TEST(Packing, GivesBackEveryCount) {
    std::mt19937_64 random{2};
    std::vector<Count> counts{0, ~Count{0}};
    while (counts.size() < 5000) counts.push_back(random_count(random));
    EXPECT_TRUE(record::PackedCounts{counts}.unpack() == counts);
}

TEST(Apportion, PartsOfACountAddUpToItExactly) {
    std::mt19937_64 random{3};
    for (int i = 0; i < 3000; ++i) {
        const Count total = (i ? random_count(random) : ~Count{0}) >> 17;
        std::vector<double> fractions(1 + random() % 9);
        double sum = 0;
        for (double& fraction : fractions) sum += fraction = static_cast<double>(1 + (random() >> random() % 64));
        for (double& fraction : fractions) fraction /= sum;
        const std::vector<Figure> parts = apportion(Figure::whole(total), fractions);
        Figure again;
        for (size_t k = 0; k < parts.size(); ++k) {
            again += parts[k];
            ASSERT_NEAR(parts[k].value(), to_double(total) * fractions[k], 5 + 1e-12 * to_double(total));
        }
        ASSERT_TRUE(again.is_count() && again.count() == total) << fmt::to_string(total);
    }
}

TEST(Figures, CountsAddExactlyOrAreTooLarge) {
    std::mt19937_64 random{5};
    for (int i = 0; i < 20000; ++i) {
        const Count near_a_doubles_limit = (Count{1} << 53) - random() % 4;
        const Count a = i % 4 ? random_count(random) >> 1 : near_a_doubles_limit;
        const Count b = i % 4 ? random_count(random) >> 1 : random() % 8;
        const Figure sum = Figure::whole(a).estimated_if(i % 3) + Figure::whole(b);
        if (to_double(a + b) >= 0x1p112) {
            ASSERT_EQ(sum.why_absent(), &too_large);
            continue;
        }
        ASSERT_TRUE(sum.count() == a + b) << fmt::format("{} + {}", a, b);
        ASSERT_EQ(sum.value(), to_double(a + b));
        ASSERT_EQ(sum.estimated(), i % 3 != 0);
    }
}

TEST(Figures, MissingSurvivesEveryOperation) {
    const Absent absent{"denied", "ask"}, zero{"zero", ""};
    const Figure missing = Figure::missing(absent);
    for (const Figure known : {Figure::whole(0), Figure::real(2)}) {
        for (const Figure result : {missing + known, known + missing, known - missing, missing * known, 0 * missing,
                                    missing.scaled(2), ratio(known, missing, zero), ratio(missing, known, zero)}) {
            EXPECT_EQ(result.why_absent(), &absent);
        }
    }
    EXPECT_EQ(ratio(Figure::whole(0), Figure::whole(0), zero).why_absent(), &zero);
    EXPECT_EQ((Figure{} + missing).why_absent(), &absent);
}

TEST_F(Numbers, TheSameRecordsGiveTheSameBytesWhateverTheThreadsAndFileNames) {
    const RunFolder renamed;
    std::mt19937_64 random{4};
    constexpr unsigned nodes = 12;
    for (unsigned node = 0; node < nodes; ++node) {
        Json record = socket_record("n" + std::to_string(node), 0, {node, node + nodes}, 2 * nodes);
        record["counters"]["package_energy"]["scale"] = 1e-10 * static_cast<double>(random() % 1000 + 1) / 7;
        put(record);
        renamed.put_text(fmt::format("x{}.socket9.ff.json", random()), record.dump());
    }
    EXPECT_EQ(write_reports({path()}, {.threads = 1}), write_reports({renamed.path()}, {.threads = 5}));
    EXPECT_EQ(all_reports(), renamed.all_reports());
}

}  // namespace
}  // namespace jobmeter::merge::testing
