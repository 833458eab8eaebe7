#include "launcher/options/settings.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/os/error.hpp"
#include "common/os/text.hpp"
#include "common/record/device_counters.hpp"
#include "launcher/options/control_text.hpp"

namespace jobmeter {
namespace {

constexpr std::string_view unsafe_in_a_word = " !\"#$&'()*+,:;<=>?@[\\]^`{|}~";

// Each word of --require, and the counter that it stands for.
std::vector<std::pair<std::string, std::string_view>> requirements() {
    std::vector<std::pair<std::string, std::string_view>> all;
    for (const record::CounterKind& kind : record::counter_kinds) {
        if (!kind.required_as.empty()) all.emplace_back(kind.required_as, kind.name);
    }
    all.emplace_back("tma", "topdown");
    for (const std::string_view kind : {record::gpu_kind, record::node_kind}) all.emplace_back(kind, kind);
    return all;
}

}  // namespace

std::string to_word(const Settings& settings) {
    std::vector<std::string> fields;
    const auto add = [&](std::string_view key, const std::string& value) {
        if (!value.empty()) fields.push_back(fmt::format("{}={}", key, percent_encode(value, unsafe_in_a_word)));
    };
    add("run", settings.run);
    add("folder", settings.folder);
    for (const std::string& word : settings.required) add("require", word);
    add("collector", settings.collector);
    for (const RegionOption* option : settings.regions) add(option->name, "1");
    if (settings.mesh) add("mesh", "1");
    for (const std::string& event : settings.events) add("event", event);
    for (const auto& [control, range] : settings.held)
        add(control->name, value_text(*control, range.min) + ":" + value_text(*control, range.max));
    add("installation", settings.installation);
    add("origin", settings.origin);
    return fmt::format("{}", fmt::join(fields, ","));
}

Settings settings_from_word(std::string_view word) {
    Settings settings;
    for (const std::string_view field : split(word, ',')) {
        const size_t equals = field.find('=');
        const std::string_view key = field.substr(0, equals);
        const std::string value = percent_decode(field.substr(equals + 1));
        if (key == "run") {
            settings.run = value;
        } else if (key == "folder") {
            settings.folder = value;
        } else if (key == "require") {
            settings.required.push_back(value);
        } else if (key == "collector") {
            settings.collector = value;
        } else if (const RegionOption* option = find_region_option(key)) {
            settings.regions.insert(option);
        } else if (key == "mesh") {
            settings.mesh = true;
        } else if (key == "event") {
            settings.events.push_back(value);
        } else if (const Control* control = find_control(key)) {
            settings.held[control] = parse_range(*control, value);
        } else if (key == "installation") {
            settings.installation = value;
        } else if (key == "origin") {
            settings.origin = value;
        } else {
            throw Error(fmt::format("this node's jobmeter does not know the setting '{}'", key),
                        "install the same release of jobmeter on every node");
        }
    }
    return settings;
}

std::vector<std::string> requirable() {
    std::vector<std::string> words;
    for (const auto& [word, counter] : requirements()) words.push_back(word);
    return words;
}

std::optional<Missing> unmet_requirement(const Settings& settings, const std::vector<Missing>& missing) {
    for (const auto& [word, counter] : requirements()) {
        const auto entry = std::ranges::find(missing, counter, &Missing::counter);
        if (entry != missing.end() && std::ranges::count(settings.required, word))
            return Missing{word, entry->reason, entry->remedy, entry->cause};
    }
    return std::nullopt;
}

}  // namespace jobmeter
