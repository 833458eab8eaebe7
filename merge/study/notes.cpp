// What a reader must know before trusting the means.
#include <fmt/format.h>

#include <algorithm>

#include "merge/base/wording.hpp"
#include "merge/study/study.hpp"

namespace jobmeter::merge::study {
namespace {

using Names = std::vector<std::string>;

std::string group_name(const Study& study, const Group& group) {
    return '(' + labels_text(group.shown, study.varied_keys.empty() ? study.keys : study.varied_keys) + ')';
}

void note_mixed_groups(Study& study) {
    std::map<std::string, Names> groups_by_difference;
    for (const Group& group : study.groups) {
        const std::vector<Trait> first = traits_of(study.runs[group.runs.front()]);
        std::set<std::string> differences;
        for (const size_t run : group.runs) {
            const std::vector<Trait> traits = traits_of(study.runs[run]);
            for (size_t trait = 0; trait < traits.size(); ++trait) {
                if (traits[trait].value != first[trait].value) differences.insert(traits[trait].difference);
            }
        }
        for (const std::string& one : differences) groups_by_difference[one].push_back(group_name(study, group));
    }
    for (const auto& [difference, groups] : groups_by_difference) {
        study.notes.push_back(fmt::format("{} among the runs of {}, whose means mix them; a --label tells runs apart",
                                          difference, listed(groups, 3)));
    }
}

void note_machines(Study& study) {
    std::set<std::string> processors;
    std::map<unsigned, std::set<std::set<std::string>>> hosts_by_nodes;
    for (const RunFacts& run : study.runs) {
        processors.insert(run.processors.begin(), run.processors.end());
        hosts_by_nodes[run.nodes].insert(run.hosts);
    }
    if (std::ranges::any_of(hosts_by_nodes, [](const auto& entry) { return entry.second.size() > 1; })) {
        study.notes.push_back(
            fmt::format("the runs were not all on the same nodes{}, whose differences are in these figures",
                        processors.size() > 1 ? fmt::format(" ({})", listed(processors)) : ""));
    }
}

void note_gaps(Study& study) {
    std::set<std::string_view> metrics;
    std::set<std::string> regions;
    for (const Subject& subject : study.subjects) {
        for (const auto& [group, cell] : subject.cells) {
            if (!study.is_whole(group, cell)) regions.insert(subject.path.back());
            for (size_t metric = 0; metric < cell.metrics.size(); ++metric) {
                const Sample& sample = cell.metrics[metric];
                if (sample.known() > 0 && sample.known() < sample.size()) metrics.insert(study.metrics[metric].name);
            }
        }
    }
    if (!metrics.empty()) {
        study.notes.push_back(
            fmt::format("where only some of a group's runs have a figure, it has no mean: {}", listed(metrics)));
    }
    if (!regions.empty()) {
        study.notes.push_back(fmt::format(
            "where only some of a group's runs have a region, its means are of those runs: {}", listed(regions)));
    }
}

void note_warnings(Study& study) {
    std::map<std::string_view, size_t> runs_by_kind;
    for (const RunFacts& run : study.runs) {
        for (const std::string& kind : run.warnings) ++runs_by_kind[kind];
    }
    Names kinds;
    for (const auto& [kind, runs] : runs_by_kind) kinds.push_back(fmt::format("{} ({})", kind, counted(runs, "run")));
    if (!kinds.empty()) study.notes.push_back("the runs' own reports warn of " + listed(kinds, 10));
}

void note_unscaled_ranks(Study& study) {
    const auto differs = [&](const Group& group) { return group.workers != study.groups.front().workers; };
    const auto is_unscaled = [](const Group& group) { return group.workers > 0 && !group.smallest; };
    if (std::ranges::any_of(study.groups, differs) && std::ranges::all_of(study.groups, is_unscaled)) {
        study.notes.emplace_back(
            "there are no speed-ups, as no groups differ only in a label that counts their ranks or threads");
    }
}

// Many benchmarks take a size for each rank, and then no label shows that the problem grew.
void note_growing_work(Study& study) {
    constexpr double clearly_more = 1.5;
    Names grown;
    for (const auto& [group, cell] : study.job().cells) {
        const std::optional<size_t> smallest = study.groups[group].smallest, flops = study.metric("flops");
        if (!smallest) continue;
        const double factor = ratio_of(cell[flops], study.job().cells.at(*smallest)[flops]).value.value();
        if (factor >= clearly_more)
            grown.push_back(fmt::format("{:.1f} times in {}", factor, group_name(study, study.groups[group])));
    }
    if (grown.empty()) return;
    study.notes.push_back(fmt::format(
        "the FLOPs grew with the workers, {}; if the problem grew in step, as in weak scaling, the figure under "
        "speed-up is the efficiency",
        listed(grown, 3)));
}

}  // namespace

std::vector<Trait> traits_of(const RunFacts& run) {
    std::vector<Trait> traits{{"the rank counts differ", fmt::to_string(run.ranks)},
                              {"the node counts differ", fmt::to_string(run.nodes)},
                              {"the processors differ", listed(run.processors)},
                              {"the total energies cover different things", run.energy_scope}};
    for (const Control& control : controls) {
        Names asked;
        for (const Limits& limits : run.requests[row_of(control)])
            asked.push_back(limits ? request_text(control, limits->first, limits->second) : "none");
        traits.push_back({fmt::format("the {} asked for differs", control.title), listed(asked)});
    }
    return traits;
}

void note_differences(Study& study) {
    for (const auto note :
         {note_mixed_groups, note_machines, note_gaps, note_warnings, note_unscaled_ranks, note_growing_work})
        note(study);
}

}  // namespace jobmeter::merge::study
