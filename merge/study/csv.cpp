#include <fmt/compile.h>

#include <algorithm>

#include "common/output/cells.hpp"
#include "merge/study/files.hpp"
#include "merge/study/tables.hpp"

namespace jobmeter::merge::study {
namespace {

constexpr std::pair<const char*, Sample Cell::*> energy_columns[] = {{"energy_j", &Cell::energy},
                                                                     {"energy_delay_j_s", &Cell::energy_delay}};
constexpr std::pair<const char*, Estimate Cell::*> scaling_columns[] = {{"speedup", &Cell::speedup},
                                                                        {"efficiency", &Cell::efficiency}};

// After a comma.
void add_number(std::string& line, const Figure& figure) {
    line += ',';
    if (!figure.known()) return;
    if (figure.is_count()) return void(line += fmt::to_string(figure.count()));
    fmt::format_to(std::back_inserter(line), FMT_COMPILE("{}"), figure.value() + 0.0);  // adding zero turns -0 into 0
}

std::string region_cell(const Subject& subject) {
    if (subject.kind != Subject::region) return subject_name(subject);
    const std::string cell = path_cell({subject.path.begin(), subject.path.end()});
    return cell == subject_name({Subject::unmarked}) ? '\'' + cell : cell;
}

std::string label_cell(const Group& group, const std::string& key) {
    const auto label = group.labels.find(key);
    return label == group.labels.end() ? "" : csv_cell(label->second);
}

// In the order of the reports' columns. Those that name a rank have no mean.
std::vector<size_t> metrics_in_order(const Study& study) {
    std::vector<size_t> order;
    for (const Metric& metric : built_in_metrics()) {
        const auto place = study.metric(metric.name);
        if (place && metric.kind != MetricKind::index) order.push_back(*place);
    }
    for (const auto& [name, place] : study.metric_places) {
        if (!find_metric(built_in_metrics(), name)) order.push_back(place);
    }
    return order;
}

// Metrics keep their names, and any other column that would take a name gives way.
std::string compare_header(const Study& study, const std::vector<size_t>& metrics) {
    std::vector<std::string> names{"region", "runs"};
    const auto add_pair = [&](std::string name) {
        while (std::ranges::count(names, name) || std::ranges::count(names, name + "_ci95")) name.insert(0, "counter_");
        names.insert(names.end(), {name, name + "_ci95"});
    };
    for (const auto& [name, cost] : energy_columns) add_pair(name);
    for (const auto& [name, estimate] : scaling_columns) add_pair(name);
    names.insert(names.end(), {"is_tradeoff", "is_best", "estimated", "incomplete"});
    for (const size_t metric : metrics) add_pair(std::string{study.metrics[metric].name});

    std::set<std::string> taken(names.begin(), names.end());
    std::string header;
    for (const std::string& key : study.keys) {
        std::string name = key;
        while (taken.contains(name) || (name != key && std::ranges::count(study.keys, name))) name.insert(0, "label_");
        header += *taken.insert(name).first + ',';
    }
    for (const std::string& name : names) header += csv_cell(name) + ',';
    header.pop_back();
    return header + "\r\n";
}

std::string compare_line(const Study& study, const Subject& subject, size_t group, const std::vector<size_t>& metrics) {
    const Cell& cell = subject.cells.at(group);
    std::vector<std::string_view> estimated, incomplete;
    const auto add_sample = [&](std::string& line, std::string_view name, const Sample& sample) {
        add_number(line, sample.mean());
        add_number(line, sample.interval());
        if (sample.mean().estimated()) estimated.push_back(name);
        if (sample.known() > 0 && sample.known() < sample.size()) incomplete.push_back(name);
    };
    std::string line, of_metrics;
    for (const std::string& key : study.keys) line += label_cell(study.groups[group], key) + ',';
    line += fmt::format("{},{}", region_cell(subject), cell.costs.size());
    if (!study.is_whole(group, cell)) incomplete.emplace_back("runs");
    for (const auto& [name, cost] : energy_columns) add_sample(line, name, cell.*cost);
    for (const auto& [name, estimate] : scaling_columns) {
        add_number(line, (cell.*estimate).value);
        add_number(line, (cell.*estimate).interval);
        if ((cell.*estimate).value.estimated()) estimated.emplace_back(name);
    }
    for (const size_t metric : metrics) add_sample(of_metrics, study.metrics[metric].name, cell[metric]);
    const auto names_cell = [](const auto& names) { return csv_cell(fmt::to_string(fmt::join(names, " "))); };
    return fmt::format("{},{},{},{},{}{}\r\n", line, cell.is_tradeoff, cell.is_best, names_cell(estimated),
                       names_cell(incomplete), of_metrics);
}

// What sweep.csv has beside time and energy.
struct SweepColumns {
    explicit SweepColumns(const Study& study) {
        for (const Control& control : controls) {
            if (study.terms.baseline.contains(control.name)) swept.push_back(&control);
        }
        for (const auto& [name, place] : study.metric_places) {
            if (!names_a_metric_or_column(name)) counters.push_back(place);
        }
        std::ranges::copy_if(study.keys, std::back_inserter(keys),
                             [](const std::string& key) { return !find_control(key); });
    }

    std::vector<const Control*> swept;
    std::vector<size_t> counters;
    std::vector<std::string> keys;
};

// The prefixes keep a user's names from taking that of another column.
std::string sweep_header(const Study& study, const SweepColumns& columns) {
    std::string header = "region";
    const auto add_pair = [&](std::string_view name) { header += fmt::format(",{0},{0}_deviation", name); };
    for (const Control* control : columns.swept) {
        const std::string_view metric = control->metric;
        header += fmt::format(",requested_{}{}", control->subject, metric.substr(metric.rfind('_')));
    }
    header += ",runs";
    add_pair("time_s");
    for (const auto& [name, cost] : energy_columns) add_pair(name);
    for (const Control* control : columns.swept) add_pair(control->metric);
    header += ",energy_is_estimated,is_best";
    for (const size_t counter : columns.counters) {
        for (const char* ending : {"", "_deviation", "_is_estimated"})
            header += ',' + csv_cell(fmt::format("counter_{}{}", study.metrics[counter].name, ending));
    }
    for (const std::string& key : columns.keys) header += ",label_" + key;
    return header + "\r\n";
}

std::string sweep_line(const Study& study, const Subject& subject, size_t group, const SweepColumns& columns) {
    const Cell& cell = subject.cells.at(group);
    std::string line = region_cell(subject);
    const auto add_sample = [&](const Sample& sample) {
        add_number(line, sample.mean());
        add_number(line, sample.deviation());
    };
    for (const Control* control : columns.swept) {
        const std::set<Limits>& requests = study.runs[cell.costs.front().run].requests[row_of(*control)];
        line += requests.empty() || !*requests.rbegin() ? "," : fmt::format(",{:.0f}", (*requests.rbegin())->second);
    }
    line += fmt::format(",{}", cell.costs.size());
    add_sample(cell.time);
    for (const auto& [name, cost] : energy_columns) add_sample(cell.*cost);
    for (const Control* control : columns.swept) add_sample(cell[study.metric(control->metric)]);
    line += fmt::format(",{},{}", cell.energy.mean().estimated(), cell.is_best);
    for (const size_t counter : columns.counters) {
        add_sample(cell[counter]);
        line += fmt::format(",{}", cell[counter].mean().estimated());
    }
    for (const std::string& key : columns.keys) line += ',' + label_cell(study.groups[group], key);
    return line + "\r\n";
}

}  // namespace

void write_compare_csv(const Study& study, StagedFile& file) {
    const std::vector<size_t> metrics = metrics_in_order(study);
    file.write(compare_header(study, metrics));
    for (const Subject& subject : study.subjects) {
        for (const auto& [group, cell] : subject.cells) file.write(compare_line(study, subject, group, metrics));
    }
}

void write_sweep_csv(const Study& study, StagedFile& file) {
    const SweepColumns columns(study);
    file.write(sweep_header(study, columns));
    for (const Subject& subject : study.subjects) {
        if (subject.kind == Subject::unmarked) continue;
        for (const auto& [group, cell] : subject.cells) file.write(sweep_line(study, subject, group, columns));
    }
}

}  // namespace jobmeter::merge::study
