#include "common/record/migration.hpp"

#include "common/record/field.hpp"

namespace jobmeter::record {
namespace {

// Version 1 had only sockets, and only counters that are in the table or are the user's events.
void from_version_1(nlohmann::json& document) {
    const Field root{document};
    document["device"] = {{"kind", socket_kind}, {"id", std::to_string(root["socket"].number())}};
    root["counters"].each_member([&](const std::string& name, const Field& counter) {
        counter.find("unit");  // which refuses anything but an object
        const CounterKind& kind = kind_named(name);
        nlohmann::json& described = document["counters"][name];
        described.update({{"unit", kind.unit}, {"level", false}, {"period_ns", kind.period_ns}});
        if (!kind.part_of.empty()) described["part_of"] = kind.part_of;
    });
    // It had no causes, and the summary needs one: it keeps quiet where the MSR device was withheld from this counter.
    const Field unavailable = root["unavailable"];
    for (size_t i = 0; i < unavailable.size(); ++i) {
        const Field entry = unavailable.at(i);
        if (entry["counter"].text() == "power_limited" && entry["reason"].text().find("MSR") != std::string::npos)
            document["unavailable"][i]["cause"] = cause_name(Cause::denied);
    }
}

}  // namespace

void migrate(nlohmann::json& document) {
    if (Field{document}["version"].count() == 1) from_version_1(document);
}

}  // namespace jobmeter::record
