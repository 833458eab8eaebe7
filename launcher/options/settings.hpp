// What the user asked for, as every rank's wrapper needs to know it.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/protocol/request.hpp"
#include "common/record/labels.hpp"
#include "common/record/missing.hpp"
#include "common/record/region_options.hpp"

namespace jobmeter {

struct Settings {
    std::string run;  // the outer form's run id; empty in the inner form
    std::filesystem::path folder;
    std::vector<std::string> required;
    std::string collector;  // with --no-shared-fs: the outer process's port and addresses
    std::set<const RegionOption*> regions;
    bool mesh = false;
    std::vector<std::string> events;  // as typed
    HeldRanges held;
    std::filesystem::path installation;  // the outer process's, for a `jobmeter` that its launcher has copied
    std::string origin;                  // of settings that travel in the environment: see inheritance.hpp
    record::Labels labels;               // for whoever writes job.json, so they are not in the word

    bool has(std::string_view region_option) const { return regions.contains(find_region_option(region_option)); }
    bool is_outer() const { return !run.empty(); }
    // Whether the user would rather have no job than one without these settings.
    bool is_binding() const { return !required.empty() || !held.empty(); }
    bool operator==(const Settings&) const = default;
};

// For a `jobmeter exec` that the outer form's script starts itself.
constexpr const char* settings_variable = "JOBMETER_RUN";

// One word that no launcher and no shell changes, since few of them forward the environment.
std::string to_word(const Settings& settings);
Settings settings_from_word(std::string_view word);

// The words that --require takes.
std::vector<std::string> requirable();

// The first of `missing` that stands in the way of something required, with that word as its counter.
std::optional<Missing> unmet_requirement(const Settings& settings, const std::vector<Missing>& missing);

}  // namespace jobmeter
