// What a study needs of a report.json.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/protocol/controls.hpp"
#include "common/record/labels.hpp"
#include "merge/base/figure.hpp"

namespace jobmeter::merge::study {

using record::Labels;
using RegionPath = std::vector<std::string>;
using NamedFigures = std::map<std::string, Figure, std::less<>>;

// The lower and the upper limit that a socket was asked to hold; empty if it was asked nothing.
using Limits = std::optional<std::pair<double, double>>;

// All but its figures.
struct RunFacts {
    bool has_succeeded() const { return complete && exit_status.value_or(0) == 0; }

    std::string file, id;
    Labels labels;
    std::vector<std::string> command;
    int64_t started_s = 0;  // 0 in the report of an older release
    unsigned ranks = 0, nodes = 0, sockets = 0;
    unsigned threads = 0;         // the most of a rank, with its helper threads; 0 if unknown
    unsigned region_threads = 0;  // the most that a rank had in a region
    bool complete = false;
    std::optional<int> exit_status;
    std::string energy_scope;  // empty without a total
    bool has_devices = false;  // that count for the job
    unsigned metered_nodes = 0;
    std::set<std::string> processors, hosts, warnings;  // the warnings' kinds
    std::array<std::set<Limits>, controls.size()> requests;
};

struct SavedReport : RunFacts {
    std::map<std::string, std::string> other_units;  // by name, of the metrics that the table lacks
    NamedFigures job, unmarked;
    std::map<RegionPath, NamedFigures> regions;
};

// Throws record::Damage.
SavedReport parse_report(std::string_view text);

// Of a run folder, or the file itself. Throws Error.
SavedReport read_saved_report(const std::filesystem::path& place);

}  // namespace jobmeter::merge::study
