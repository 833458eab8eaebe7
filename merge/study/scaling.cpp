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

// Whether groups with the same `cause` always have the same `effect`. Both take a group's first run, and its place.
template <class Cause, class Effect>
bool decides(const Study& study, Cause cause, Effect effect) {
    std::map<std::invoke_result_t<Cause, const RunFacts&, size_t>,
             std::invoke_result_t<Effect, const RunFacts&, size_t>>
        effects;
    for (size_t group = 0; group < study.groups.size(); ++group) {
        const RunFacts& run = study.runs[study.groups[group].runs.front()];
        if (effects.try_emplace(cause(run, group), effect(run, group)).first->second != effect(run, group))
            return false;
    }
    return true;
}

// The name is not enough, as a graph has nodes too, and a queue has tasks.
bool names_ranks(const Study& study, const std::string& key, const std::vector<unsigned>& counts) {
    return std::ranges::count(names_for_ranks, in_lower_case(key)) &&
           in_every_run(study, counts, [](const RunFacts& run, unsigned count) { return count <= run.ranks; }) &&
           decides(
               study,
               [](const RunFacts& run, size_t) {
                   return std::pair{run.ranks, run.nodes};
               },
               [&](const RunFacts&, size_t group) { return counts[group]; });
}

// Not "cells_per_thread", nor a GPU's "threads_per_block".
bool names_threads(const std::string& key) {
    const std::string name = in_lower_case(key);
    const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
    return has("thread") && std::ranges::none_of(std::array{"per_thread", "per-thread", "perthread", "block"}, has);
}

bool counts_ranks(const Study& study, const std::vector<unsigned>& counts) {
    return in_every_run(study, counts, [](const RunFacts& run, unsigned count) { return run.ranks == count; }) ||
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
    std::vector<std::vector<unsigned>> of_ranks(study.groups.size());  // each group's counts so far
    // In weak scaling a size may equal the ranks or threads. So names go first, and a label counts by its value only
    // while the others leave something open.
    const auto leave_ranks_open = [&] {
        return !decides(
            study, [&](const RunFacts&, size_t group) { return of_ranks[group]; },
            [](const RunFacts& run, size_t) { return run.ranks; });
    };
    for (const bool by_name : {true, false}) {
        for (const std::string& key : study.varied_keys) {
            const std::vector<unsigned> counts = counts_in(study, key);
            if (counts.empty() || keys.contains(key)) continue;
            if (by_name ? names_ranks(study, key, counts) : leave_ranks_open() && counts_ranks(study, counts)) {
                keys.insert(key);
                for (size_t group = 0; group < counts.size(); ++group) of_ranks[group].push_back(counts[group]);
            } else if (by_name ? names_threads(key) && (threads.empty() || threads == counts)
                               : threads.empty() && counts_threads(study, counts)) {
                keys.insert(key);
                threads = counts;
            }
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
