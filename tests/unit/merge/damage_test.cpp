#include <sys/stat.h>

#include <random>

#include "common/os/error.hpp"
#include "common/record/document.hpp"
#include "merge/input/record.hpp"
#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

class Damaged : public MergeTest {
protected:
    static constexpr const char* file_name = "n2.socket0.a1.json";

    void SetUp() override { put(socket_record("n1", 0, {0}, 2)); }

    void expect_named_and_the_rest_merged(const std::string& cause) {
        merge();
        EXPECT_THAT(warnings("damaged_record"), HasSubstr(std::string{file_name} + " " + cause));
        EXPECT_THAT(summary, HasSubstr(file_name));
        EXPECT_FALSE(complete());
        EXPECT_THAT(job("package_energy_j"), IsNull());
        EXPECT_EQ(report["job"]["partial"]["package_energy_j"]["sum"], 1500);
        EXPECT_EQ(in_region({"solve"}, "time_s"), 6);
    }

    std::string with(const std::string& pointer, const Json& value) const {
        Json altered = record;
        altered[Json::json_pointer{pointer}] = value;
        return altered.dump();
    }

    const Json record = socket_record("n2", 0, {1}, 2);
};

// Something of everything that the reader and the model look at.
Json rich_record() {
    Json record = socket_record("n1", 0, {0, 1}, 2);
    const Json values{second, second / 2, 1000, 300, 100, 200, 400, 200, second, second / 2, 200, 300, 50};
    set_core(record, "intel_slots", 5,
             {{"slots", "retiring", "bad_speculation", "frontend_bound", "backend_bound", "cycles"},
              {"cycles", "instructions", "flops_4"}},
             values);
    for (Json& row : record["ranks"][0]["regions"]) add_reading(row, 1, second, second, values);
    record["split"]["own"] = {3.9, 0, 3.7, 1.8};
    record["split"]["mixed"] = Json::parse("[[0, 2, 0.1], [2, 3, 0.2]]");
    record["counters"]["package_energy"]["timeline"] = std::vector{5e9};
    for (const char* name : {"event:reads", "mesh_left", "mesh_odd_left"})
        record["counters"][name] = record["counters"]["memory_read"];
    describe_counters(record);
    record["machine"]["requested_uncore_min_hz"] = record["machine"]["requested_uncore_max_hz"] = 2e9;
    record["mesh"] =
        Json::parse(R"({"capid6": "0x1", "layout": {"rows": 1, "columns": 2, "memory_controllers": [[0, 1]]},
        "scale": 32, "chas": [{"cha": 0, "row": 0, "column": 0, "counts": [1, 2, 3000, 4]}]})");
    record["notes"] = Json::parse(R"([{"kind": "limit_reached", "name": "depth", "count": 2}])");
    return record;
}

TEST_F(Damaged, RecordsAreNamedWithTheirCauseAndTheRestIsMerged) {
    const std::pair<std::string, std::string> cases[] = {
        {"", "is empty"},
        {record.dump().substr(0, 40), "is cut off after 40 bytes"},
        {std::string(500, '\0'), "holds only zero bytes"},
        {"{oops}", "is not JSON at byte 2"},
        {"[1e999]", "holds a number too large"},
        {"[]", "has a wrong value: the document should be an object"},
        {std::string(100000, '['), "is nested over 32 levels deep"},
        {with("/version", 3), "has format version 3, which needs a newer jobmeter"},
        {with("/time_ns", nullptr), "lacks time_ns"},
        {with("/ranks/0/time_ns", "soon"), "has a wrong value: ranks[0].time_ns should be a count"},
        {with("/counters/memory_read/count", -1), "has a wrong value: counters.memory_read.count"},
        {with("/counters/memory_read/count", 1e17), "has a wrong value: counters.memory_read.count"},
        {with("/counters/memory_read/scale", 0.5), "has a wrong value: counters.memory_read.scale"},
        {with("/counters/memory_read/unit", "J"), "has a wrong value: counters.memory_read.unit should be \"B\""},
        {with("/device/id", "left"), "has a wrong value: device.id should be a count"},
        {with("/regions/0/parent", 1), "has a wrong value: regions[0].parent should be below 0"},
        {with("/ranks/0/regions/1/0", 0), "has a wrong value: ranks[0].regions[1] should be the only row"},
        {with("/ranks/0/regions/1/0", 2), "has a wrong value: ranks[0].regions[1][0] should be below 2"},
        {with("/ranks/0/regions/1/2", 1ULL << 62), "has a wrong value: ranks[0].regions[1][2] should be below"},
        {with("/ranks/0/regions/1", {1, 2}), "has a wrong value: ranks[0].regions[1] should be a list of 6"},
        {with("/ranks/0/regions", 0), "has a wrong value: ranks[0].regions should be a list"},
        {with("/timeline/columns/0", 4), "has a wrong value: timeline.columns[0] should be below 4"},
        {with("/split/own", {1, 2}), "has a wrong value: split.own should be a list of 4"},
    };
    for (const auto& [text, cause] : cases) {
        put_text(file_name, text);
        expect_named_and_the_rest_merged(cause);
    }
}

TEST_F(Damaged, AnAbsurdlyLargeFileAndAPipeAreNotRead) {
    const std::filesystem::path file = path() / "records" / file_name;
    put(record);
    std::filesystem::resize_file(file, max_record_bytes + 1);
    expect_named_and_the_rest_merged("is larger than 256 MiB");
    std::filesystem::remove(file);
    ASSERT_EQ(mkfifo(file.c_str(), 0600), 0);
    expect_named_and_the_rest_merged("is not a regular file");
}

TEST_F(Damaged, AJobFileCostsOnlyTheCommand) {
    put_text("job.json", "{");
    merge({record});
    EXPECT_THAT(warnings("damaged_record"), HasSubstr("job.json is cut off"));
    EXPECT_EQ(job("package_energy_j"), 3000);
    EXPECT_FALSE(complete());
}

TEST_F(Damaged, StrayFilesAnEditorsChangesAndNewFieldsLeaveTheReportAsItIs) {
    merge({record});
    const std::string before = all_reports();
    for (const char* stray :
         {"notes.txt", "other.json", "n2.socket0.a1.json~", "._n2.socket0.a1.json", "n2.socket0.a1.old.json"}) {
        put_text(stray, "stray");
    }
    std::string edited = "\xef\xbb\xbf{\r\n\t\"of_a_later_release\": [1]";
    for (auto item = record.rbegin(); item != record.rend(); ++item) {
        edited += ",\r\n\t\"" + item.key() + "\" : " + item.value().dump(3);
    }
    put_text(file_name, edited + "}\r\n");
    merge();
    EXPECT_EQ(all_reports(), before);
}

TEST(Fuzz, TheReaderTakesOrRefusesAlteredBytes) {
    const std::string valid = rich_record().dump();
    std::mt19937 random{5};
    size_t refused = 0;
    constexpr size_t rounds = 1000;
    for (size_t round = 0; round < rounds; ++round) {
        std::string text = valid;
        const size_t at = random() % text.size();
        switch (random() % 4) {
        case 0: text[at] = static_cast<char>(random()); break;
        case 1: text[at] = "0123456789-e.\"[]{},\\"[random() % 20]; break;
        case 2: text.erase(at, random() % 30); break;
        default: text.insert(at, valid.substr(random() % valid.size(), random() % 30));
        }
        try {
            const Record read = record::parse_record(text);
            EXPECT_EQ(read.regions.empty(), read.device.kind != record::socket_kind);
        } catch (const Damage&) {
            ++refused;
        }
    }
    EXPECT_GT(refused, rounds / 2);
    EXPECT_LT(refused, rounds);
}

Json as_json(const record::JsonValue& value) {
    using record::JsonValue;
    if (value.kind == JsonValue::flag) return value.number != 0;
    if (value.kind == JsonValue::whole) return value.number;
    if (value.kind == JsonValue::real) return value.amount;
    if (value.kind == JsonValue::text) return value.letters();
    if (value.kind == JsonValue::null) return nullptr;
    Json all = value.kind == JsonValue::list ? Json::array() : Json::object();
    for (size_t at = 0; at < value.size; ++at) {
        Json& item = all.is_array() ? all[at] : all[std::string{value.items()[at++].letters()}];
        item = as_json(value.items()[at]);
    }
    return all;
}

TEST(Fuzz, TheParserAgreesWithTheLibraryOnWhatIsJsonAndWhatItMeans) {
    const std::string valid =
        R"({"a": [0, 10, 98765432, 1234567890.5, 1.5, 2e-3, 1.25E+2, -7, 18446744073709551615, 123456789012345678901],
        "b": {"": [], "c": {}, "c": [true, false, null]}, "\u00e9\n": ["plain", "q\"\\", "\ud83d\ude00", "é"]})";
    const std::string_view letters = "0123456789+-eE.\"[]{},:\\ \ntun\xc3\xef";
    std::mt19937 random{7};
    size_t taken = 0;
    for (int round = 0; round < 20000; ++round) {
        std::string text = valid;
        for (int change = 0; change <= round % 2; ++change)
            text.replace(random() % text.size(), random() % 3, random() % 2, letters[random() % letters.size()]);
        const Json expected = Json::parse(text, nullptr, false);
        try {
            ASSERT_EQ(as_json(record::Document{text}.root()), expected) << text;
            ++taken;
        } catch (const Damage&) {
            ASSERT_TRUE(expected.is_discarded()) << text;
        }
    }
    EXPECT_GT(taken, 2000);
    for (size_t size = 1; size < valid.size(); ++size) {
        EXPECT_THAT([&] { record::Document{std::string_view{valid}.substr(0, size)}; },
                    ::testing::ThrowsMessage<Damage>(HasSubstr("is cut off")))
            << size;
    }
}

using FuzzedMerge = MergeTest;

TEST_F(FuzzedMerge, OddValuesInAnyFieldGiveASoundReportOrARefusal) {
    const Json valid = rich_record(), leaves = valid.flatten();
    const Json odd_values = Json::parse(R"([0, 0, 1, 2, 3, 1e-300, 1e99, 2147483647, 4611686018427387903, null, false,
                                            "340282366920938463463374607431768211455", "", "%00%FF", []])");
    std::mt19937 random{6};
    size_t merged = 0;
    for (int round = 0; round < 400; ++round) {
        Json record = valid;
        for (int change = 0; change <= round % 2; ++change) {
            const auto leaf = std::next(leaves.begin(), static_cast<int>(random() % leaves.size()));
            record[Json::json_pointer{leaf.key()}] = odd_values[random() % odd_values.size()];
        }
        put_text("n1.socket0.a1.json", record.dump());
        for (const char* name : {"report.json", "report.csv", "ranks.csv"}) std::filesystem::remove(path() / name);
        SCOPED_TRACE(Json::diff(valid, record).dump());
        try {
            merge();
            ++merged;
        } catch (const Error& error) {
            EXPECT_THAT(error.remedy(), Not(IsEmpty()));
            continue;
        }
        if (job("package_energy_j").is_null()) continue;
        double parts = report["job"]["exclusive"]["package_energy_j"];
        for (const Json& entry : report["regions"]) parts += entry["exclusive"]["package_energy_j"].get<double>();
        EXPECT_THAT(job("package_energy_j"), IsAbout(parts));
    }
    EXPECT_GT(merged, 100);
}

}  // namespace
}  // namespace jobmeter::merge::testing
