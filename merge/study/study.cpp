#include "merge/study/study.hpp"

#include <algorithm>

namespace jobmeter::merge::study {
namespace {

constexpr double held_within = 0.02;
const Absent scopes_differ{"it covers different things in the runs", ""};

Figure figure_named(const NamedFigures& figures, std::string_view name) {
    const auto found = figures.find(name);
    return found == figures.end() ? Figure{} : found->second;
}

// A power limit may override a clock in one region alone, and a socket may sleep outside them all. So a region is
// judged by its own clock, where it has one.
bool has_held(const Control& control, const RunFacts& run, const NamedFigures& figures, Subject::Kind kind) {
    const std::set<Limits>& requests = run.requests[row_of(control)];
    if (requests.empty() || !*requests.rbegin()) return true;
    const auto [low, high] = **requests.rbegin();
    const bool sockets_held = !run.warnings.contains(control.missed_warning);
    const Figure own = figure_named(figures, control.metric);
    if (control.is_ceiling || !own.known() || own.estimated()) return sockets_held;
    const bool is_within = own.value() >= (1 - held_within) * low && own.value() <= (1 + held_within) * high;
    return is_within && (sockets_held || kind != Subject::job);
}

double size_of(const Subject& subject) {
    double largest = 0;
    for (const auto& [group, cell] : subject.cells) largest = std::max(largest, cell.time.mean().value());
    return largest;
}

}  // namespace

const Sample& Cell::operator[](std::optional<size_t> metric) const {
    static const Sample none;
    return metric && *metric < metrics.size() ? metrics[*metric] : none;
}

std::optional<size_t> Study::metric(std::string_view name) const {
    const auto found = metric_places.find(name);
    return found == metric_places.end() ? std::nullopt : std::optional{found->second};
}

StudyBuilder::StudyBuilder(StudyTerms terms) { study_.terms = std::move(terms); }

size_t StudyBuilder::place_of(const std::string& metric, const SavedReport& report) {
    if (const auto place = study_.metric(metric)) return *place;
    if (const Metric* built_in = find_metric(built_in_metrics(), metric)) {
        study_.metrics.push_back(*built_in);
    } else {
        const auto unit = report.other_units.find(metric);
        const std::string& name = study_.texts.emplace_back(metric);
        study_.metrics.push_back(
            {name, study_.texts.emplace_back(unit == report.other_units.end() ? "" : unit->second), MetricKind::sum});
    }
    return study_.metric_places[study_.metrics.back().name] = study_.metrics.size() - 1;
}

void StudyBuilder::add_figures(Subject& subject, size_t group, const NamedFigures& figures, const SavedReport& report) {
    const bool has_same_scope = report.energy_scope == study_.runs[study_.groups[group].runs.front()].energy_scope;
    Cell& cell = subject.cells[group];
    for (const auto& [name, figure] : figures) {
        const size_t place = place_of(name, report);
        if (place >= cell.metrics.size()) cell.metrics.resize(study_.metrics.size());
        Sample& sample = cell.metrics[place];
        while (sample.size() < cell.costs.size()) sample.add({});
        const bool is_total = study_.metrics[place].quantity == Quantity::total_energy;
        sample.add(is_total && !has_same_scope ? Figure::missing(scopes_differ) : figure);
    }
    Cost& cost = cell.costs.emplace_back(Cost{study_.runs.size() - 1, figure_named(figures, "time_s")});
    for (Sample& sample : cell.metrics) {
        while (sample.size() < cell.costs.size()) sample.add({});
    }
    cell.time.add(cost.time);
    for (const Shown& part : energy_parts()) cost.energies.push_back(figure_named(figures, part.metric->name));
    for (const Control& control : controls) cost.held &= has_held(control, report, figures, subject.kind);
}

void StudyBuilder::add(const SavedReport& report) {
    const auto [entry, is_new] = group_places_.try_emplace(report.labels, study_.groups.size());
    if (is_new) study_.groups.push_back({report.labels});
    const size_t group = entry->second;
    study_.groups[group].runs.push_back(study_.runs.size());
    study_.runs.push_back(static_cast<const RunFacts&>(report));
    add_figures(job_, group, report.job, report);
    add_figures(unmarked_, group, report.unmarked, report);
    for (const auto& [path, figures] : report.regions) {
        Subject& region = regions_.try_emplace(path, Subject{Subject::region, path}).first->second;
        add_figures(region, group, figures, report);
    }
}

Study StudyBuilder::finish() && {
    std::vector<std::pair<double, Subject*>> by_size;
    by_size.reserve(regions_.size());
    for (auto& [path, region] : regions_) by_size.emplace_back(size_of(region), &region);
    std::ranges::stable_sort(by_size, std::greater{}, &std::pair<double, Subject*>::first);
    study_.subjects.push_back(std::move(job_));
    for (const auto& [size, region] : by_size) study_.subjects.push_back(std::move(*region));
    study_.subjects.push_back(std::move(unmarked_));
    for (const auto step :
         {order_groups, find_scaling, find_references, add_up_energy, mark_tradeoffs, advise, note_differences})
        step(study_);
    return std::move(study_);
}

}  // namespace jobmeter::merge::study
