// Speed-up and efficiency. They mean something only between groups that did the same work, so those must differ in no
// label but the ones that count ranks, nodes or threads.
#include <algorithm>

#include "common/os/text.hpp"
#include "merge/study/study.hpp"

namespace jobmeter::merge::study {
namespace {

constexpr std::string_view names_for_ranks[] = {"np", "ranks", "ntasks", "tasks", "procs", "nprocs", "nodes", "ppn"};

// For each group; empty unless all have a positive whole number there.
std::vector<unsigned> counts_in(const Study& study, const std::string& key) {
    std::vector<unsigned> counts;
    for (const Group& group : study.groups) {
        const auto label = group.labels.find(key);
        if (label == group.labels.end()) return {};
        counts.push_back(parse_integer<unsigned>(trim(label->second)).value_or(0));
        if (counts.back() == 0) return {};
    }
    return counts;
}

template <class Holds>
bool in_every_run(const Study& study, const std::vector<unsigned>& counts, Holds holds) {
    for (size_t group = 0; group < counts.size(); ++group) {
        for (const size_t run : study.groups[group].runs) {
            if (!holds(study.runs[run], counts[group])) return false;
        }
    }
    return true;
}

std::string in_lower_case(std::string key) {
    for (char& letter : key) letter = static_cast<char>(std::tolower(letter));
    return key;
}

bool counts_ranks(const Study& study, const std::string& key, const std::vector<unsigned>& counts) {
    return std::ranges::count(names_for_ranks, in_lower_case(key)) ||
           in_every_run(study, counts, [](const RunFacts& run, unsigned count) { return run.ranks == count; }) ||
           in_every_run(study, counts, [](const RunFacts& run, unsigned count) { return run.nodes == count; }) ||
           in_every_run(study, counts,
                        [](const RunFacts& run, unsigned count) { return run.ranks == uint64_t{count} * run.nodes; });
}

bool counts_threads(const Study& study, const std::vector<unsigned>& counts) {
    // An MPI adds the same few helper threads to every rank.
    const int64_t helpers = int64_t{study.runs[study.groups[0].runs[0]].threads} - counts[0];
    const auto of_rank = [&](const RunFacts& run, unsigned count) { return run.threads == count + helpers; };
    const auto of_region = [](const RunFacts& run, unsigned count) { return run.region_threads == count; };
    return (helpers >= 0 && in_every_run(study, counts, of_rank)) || in_every_run(study, counts, of_region);
}

// Gives each group its workers, and returns the keys that count them.
std::set<std::string> count_workers(Study& study) {
    std::set<std::string> keys;
    std::vector<unsigned> threads;
    for (const std::string& key : study.varied_keys) {
        const std::vector<unsigned> counts = counts_in(study, key);
        if (counts.empty()) continue;
        const bool names_threads = in_lower_case(key).find("thread") != std::string::npos;
        if (!names_threads && counts_ranks(study, key, counts)) {
            keys.insert(key);
        } else if ((threads.empty() || threads == counts) && (names_threads || counts_threads(study, counts))) {
            keys.insert(key);
            threads = counts;
        }
    }
    for (size_t place = 0; place < study.groups.size(); ++place) {
        Group& group = study.groups[place];
        const unsigned ranks = study.runs[group.runs.front()].ranks;
        if (std::ranges::all_of(group.runs, [&](size_t run) { return study.runs[run].ranks == ranks; }))
            group.workers = 1.0 * ranks * (threads.empty() ? 1 : threads[place]);
    }
    return keys;
}

void add_speedups(const Study& study, Subject& subject) {
    for (auto& [place, cell] : subject.cells) {
        const Group& group = study.groups[place];
        if (!group.smallest) continue;
        const auto base = subject.cells.find(*group.smallest);
        if (base == subject.cells.end() || !study.is_whole(place, cell) || !study.is_whole(base->first, base->second))
            continue;
        const double part = study.groups[base->first].workers / group.workers;
        cell.speedup = ratio_of(base->second.time, cell.time);
        cell.efficiency = {part * cell.speedup.value, part * cell.speedup.interval};
    }
}

}  // namespace

void find_scaling(Study& study) {
    const std::set<std::string> keys = count_workers(study);
    std::map<Labels, std::vector<Group*>> series;
    for (Group& group : study.groups) {
        Labels work = group.labels;
        std::erase_if(work, [&](const auto& label) { return keys.contains(label.first); });
        if (group.workers > 0) series[work].push_back(&group);
    }
    for (const auto& [work, groups] : series) {
        const auto [fewest, most] = std::ranges::minmax(groups, {}, &Group::workers);
        if (fewest->workers == most->workers) continue;
        for (Group* group : groups) group->smallest = fewest - study.groups.data();
    }
    for (Subject& subject : study.subjects) add_speedups(study, subject);
}

}  // namespace jobmeter::merge::study
