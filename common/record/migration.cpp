#include "common/record/migration.hpp"

#include "common/record/field.hpp"

namespace jobmeter::record {
namespace {

// Version 1 had only sockets, and only counters that are in the table or are the user's events.
void from_version_1(Document& document) {
    const Field root{document};
    root["counters"].each_member([&](const std::string& name, const Field& counter) {
        counter.find("unit");  // which refuses anything but an object
        const CounterKind& kind = kind_named(name);
        const std::string part_of = kind.part_of.empty() ? "null" : fmt::format("\"{}\"", kind.part_of);
        document.add_members(counter.json(),
                             fmt::format(R"({{"unit": "{}", "level": false, "period_ns": {}, "part_of": {}}})",
                                         kind.unit, kind.period_ns, part_of));
    });
    // It had no causes, and the summary needs one: it keeps quiet where MSRs were withheld from the counter of time.
    root["unavailable"].each([&](const Field& entry) {
        const bool counts_time = kind_named(entry["counter"].text()).unit == unit::seconds;
        if (counts_time && entry["reason"].text().find("MSR") != std::string::npos)
            document.add_members(entry.json(), R"({"cause": "denied"})");
    });
    document.add_members(root.json(),
                         fmt::format(R"({{"device": {{"kind": "socket", "id": "{}"}}}})", root["socket"].number()));
}

}  // namespace

void migrate(Document& document) {
    if (Field{document}["version"].count() == 1) from_version_1(document);
}

}  // namespace jobmeter::record
