// Runs in groups, and what they say together. `compare`, `sweep` and `diff` all write from this one model.
#pragma once

#include <deque>

#include "merge/base/metrics.hpp"
#include "merge/study/saved_report.hpp"
#include "merge/study/statistics.hpp"
#include "merge/study/terms.hpp"

namespace jobmeter::merge::study {

// The runs that have the same labels. Groups and runs are known by their places in the study.
struct Group {
    Labels labels;
    std::vector<size_t> runs;
    std::optional<size_t> reference;  // against which its changes are given; itself, if it is one
    std::optional<size_t> smallest;   // the group that did the same work with the fewest workers, if those vary
    double workers = 0;               // ranks times threads
    Labels shown;                     // its labels for a reader: long values are cut, and still differ
};

// What one run spent in one subject. Which energies count is known only once all runs are in.
struct Cost {
    size_t run = 0;
    Figure time, energy;
    std::vector<Figure> energies;  // as in energy_parts()
    bool held = true;              // the hardware did as it was asked
};

// One group's runs in one subject. Runs that lack the subject are not in it.
struct Cell {
    const Sample& operator[](std::optional<size_t> metric) const;

    std::vector<Sample> metrics;  // as in the study
    std::vector<Cost> costs;
    Sample time, energy, energy_delay;
    Estimate speedup, efficiency;
    bool is_tradeoff = false;  // no other group took both less time and less energy
    bool is_best = false;      // the advice names it
};

struct Advice {
    size_t reference = 0;
    std::string text;
};

// The job, a region, or what no region covers.
struct Subject {
    enum Kind { job, region, unmarked };

    Kind kind = job;
    RegionPath path;
    std::map<size_t, Cell> cells;  // by group
    std::vector<Advice> advice;
};

struct Study {
    Study() = default;
    Study(Study&&) = default;  // not copied, as the metrics point into `texts`

    const Subject& job() const { return subjects.front(); }
    const Subject& unmarked() const { return subjects.back(); }
    std::optional<size_t> metric(std::string_view name) const;
    // Whether the subject is in all of the group's runs.
    bool is_whole(size_t group, const Cell& cell) const { return cell.costs.size() == groups[group].runs.size(); }

    StudyTerms terms;
    std::vector<RunFacts> runs;
    std::vector<Group> groups;      // by their labels
    std::vector<Subject> subjects;  // the job, the regions with the largest first, and what no region covers
    std::vector<Metric> metrics;    // that some run has, as they came
    std::vector<std::string> keys, varied_keys;  // of the labels; the second are not the same in all groups
    std::string boundary;                        // what the energy covers; empty if no group has any
    std::vector<std::string> notes;

    std::map<std::string_view, size_t> metric_places;
    std::deque<std::string> texts;
};

// Takes in one report after the other, and keeps only their sums and costs.
class StudyBuilder {
public:
    explicit StudyBuilder(StudyTerms terms);

    void add(const SavedReport& report);
    bool is_empty() const { return study_.runs.empty(); }
    // Needs a run. Throws Error if no group is the baseline.
    Study finish() &&;

private:
    void add_figures(Subject& subject, size_t group, const NamedFigures& figures, const SavedReport& report);
    size_t place_of(const std::string& metric, const SavedReport& report);

    Study study_;
    Subject job_{Subject::job}, unmarked_{Subject::unmarked};
    std::map<RegionPath, Subject> regions_;
    std::map<Labels, size_t> group_places_;
};

// The parts of finish(), in their order.
void order_groups(Study& study);
void find_scaling(Study& study);
void find_references(Study& study);
void add_up_energy(Study& study);
void mark_tradeoffs(Study& study);
void advise(Study& study);
void note_differences(Study& study);

// The metrics that may make up the energy: the packages', those that are added to it, and last the total.
const std::vector<Shown>& energy_parts();

// A way in which runs may differ, so that their figures do not compare.
struct Trait {
    std::string difference;  // "the rank counts differ"
    std::string value;       // empty if the run has none
};
std::vector<Trait> traits_of(const RunFacts& run);

// "np=4, case=large", of these keys; and "4, large".
std::string labels_text(const Labels& labels, const std::vector<std::string>& keys);
std::string values_text(const Labels& labels, const std::vector<std::string>& keys);

}  // namespace jobmeter::merge::study
