#include "merge/input/further_counters.hpp"

#include <algorithm>
#include <cctype>
#include <cstring>

#include "merge/base/metrics.hpp"

namespace jobmeter::merge {
namespace {

const Absent other_unit{"another socket's record has this counter in another unit",
                        "use the same release of jobmeter on all nodes"};

bool is_built_in(std::string_view name) {
    return std::ranges::any_of(built_in_counters, [&](Quantity counter) { return kind_of(counter).name == name; });
}

// "fan_energy" in "J" gives "fan_energy_j". An event is called what the user called it.
std::string metric_of(const std::string& name, std::string_view unit) {
    if (name.starts_with(record::event_prefix)) return name.substr(std::strlen(record::event_prefix));
    if (unit.empty()) return name;
    std::string metric = name + '_';
    for (const char letter : unit == record::unit::bytes ? "bytes" : unit)
        metric +=
            letter == '/' ? "_per_" : std::string(1, letter == '*' ? '_' : static_cast<char>(std::tolower(letter)));
    return metric;
}

}  // namespace

Quantities find_further_counters(std::vector<Record>& records) {
    std::map<std::string, std::string> units;  // by name
    std::set<std::string> of_cores;
    for (Record& record : records) {
        std::erase_if(record.counters, [&](const auto& entry) {
            const auto& [name, counter] = entry;
            if (units.try_emplace(name, counter.description.unit).first->second == counter.description.unit)
                return false;
            record.unavailable.insert({name, {other_unit}});
            return true;
        });
    }
    for (const Record& record : records) {
        for (const auto& [name, why] : record.unavailable) units.try_emplace(name, why.unit);
        for (const std::string& name : core_events_of(record)) {
            if (units.try_emplace(name, record::unit::counts).second) of_cores.insert(name);
        }
    }
    Quantities quantities;
    std::set<std::string> taken;
    for (const auto& [name, unit] : units) {
        if (is_built_in(name)) continue;
        // A stored run must still merge when a later release has a metric of the same name.
        std::string metric = metric_of(name, unit);
        while (names_a_metric_or_column(metric) || !taken.insert(metric).second) metric.insert(0, "counter_");
        quantities.add({name, unit, metric}, of_cores.contains(name));
    }
    return quantities;
}

}  // namespace jobmeter::merge
