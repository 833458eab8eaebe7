#include "merge/study/tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "common/output/cells.hpp"
#include "merge/base/wording.hpp"

namespace jobmeter::merge::study {
namespace {

constexpr size_t most_summary_rows = 60, most_summary_regions = 8, most_advice_lines = 12, longest_keys = 20;
constexpr Metric plain_amount{"", "", MetricKind::sum};

std::string marked(const Figure& figure, const std::string& text) {
    return !figure.known() ? "-" : figure.estimated() ? "~" + text : text;
}

std::string tenths_text(double value) { return value < 1e6 ? fmt::format("{:.1f}", value) : rounded(value); }

// In per cent or points. A wide one needs no tenths.
std::string interval_text(double value) {
    return " ±" + (value < 9.95 || value >= 1e6 ? tenths_text(value) : fmt::format("{:.0f}", value));
}

std::string estimate_cell(const Estimate& estimate, double factor, int decimals) {
    const auto text = [&](const Figure& figure) { return fmt::format("{:.{}f}", factor * figure.value(), decimals); };
    return marked(estimate.value,
                  text(estimate.value) + (estimate.interval.known() ? " ±" + text(estimate.interval) : ""));
}

bool is_any_asked_for(const Study& study, const Control& control) {
    return std::ranges::any_of(study.runs, [&](const RunFacts& run) {
        return std::ranges::any_of(run.requests[row_of(control)], &Limits::has_value);
    });
}

template <class Holds>
bool in_any_cell(const Study& study, Holds holds) {
    return std::ranges::any_of(study.subjects, [&](const Subject& subject) {
        return std::ranges::any_of(subject.cells, [&](const auto& entry) { return holds(entry.second); });
    });
}

// Of many groups, the marked ones and then the first.
std::vector<GroupTable::Row> summary_rows(const Subject& subject) {
    std::vector<GroupTable::Row> rows;
    rows.reserve(subject.cells.size());
    for (const auto& [group, cell] : subject.cells) rows.push_back({&subject, group});
    std::ranges::stable_sort(rows, std::greater{}, [&](const GroupTable::Row& row) {
        return std::pair{subject.cells.at(row.group).is_best, subject.cells.at(row.group).is_tradeoff};
    });
    rows.resize(std::min(rows.size(), most_summary_rows));
    std::ranges::sort(rows, {}, &GroupTable::Row::group);
    return rows;
}

// Each subject's name is a line above its groups, unless there is only one group.
std::string summary_table(const Study& study, const std::vector<const Subject*>& subjects) {
    std::vector<GroupTable::Row> rows;
    for (const Subject* subject : subjects) std::ranges::copy(summary_rows(*subject), std::back_inserter(rows));
    GroupTable table(study, rows, false);
    TableColumn& names = table.columns.front();
    // The overview has the keys too, and long ones would take the room of figures.
    names.unit = names.heading.empty() || names.heading.size() > longest_keys ? "" : "  " + names.heading;
    names.heading = "region";
    for (size_t row = rows.size(); row-- > 0;) {
        const std::string name = subject_name(*rows[row].subject);
        names.cells[row] = study.groups.size() == 1 ? name : "  " + names.cells[row];
        if (study.groups.size() == 1 || (row > 0 && rows[row - 1].subject == rows[row].subject)) continue;
        for (TableColumn& column : table.columns)
            column.cells.insert(column.cells.begin() + row, &column == &names ? shortened(name, 40) : "");
        table.marks.cells.insert(table.marks.cells.begin() + row, "");
    }
    // The layout would rather shorten the names than leave out a column, and then rows could not be told apart.
    const auto width = [](const TableColumn& column) {
        size_t widest = std::max(display_width(column.heading), display_width(column.unit));
        for (const std::string& cell : column.cells) widest = std::max(widest, display_width(cell));
        return 2 + widest;
    };
    size_t used = std::min<size_t>(width(names), 32) + width(table.marks), shown = 1;
    while (shown < table.columns.size() && (used += width(table.columns[shown])) <= terminal_columns + 2) ++shown;
    table.columns.resize(shown);
    return lay_out(table.columns, table.marks);
}

std::string summary_advice(const Study& study, const std::vector<const Subject*>& subjects) {
    std::string text;
    for (const Subject* subject : subjects) {
        std::vector<std::string> lines = advice_lines(study, *subject);
        if (lines.size() > most_advice_lines) {
            lines.resize(most_advice_lines);
            lines.back() = "compare.html has the rest";
        }
        for (const std::string& line : lines)
            text += wrapped("  ", fmt::format("{}: {}", shortened(subject_name(*subject), 40), line));
    }
    return text.empty() ? "" : fmt::format("\n{}\n{}", advice_heading(study), text);
}

}  // namespace

std::string mean_cell(const Metric& metric, const Sample& sample) {
    const Figure mean = sample.mean(), interval = sample.interval();
    const double value = metric.scaled(mean.value());
    const bool is_share = metric.kind == MetricKind::share;
    std::string text = is_share ? fmt::format("{:.0f}", value) : rounded(value);
    if (interval.known() && is_share) text += interval_text(metric.scaled(interval.value()));
    if (interval.known() && !is_share && value > 0) text += interval_text(100 * interval.value() / mean.value()) + '%';
    return marked(mean, text);
}

std::string change_cell(const Metric& metric, const Sample& from, const Sample& to) {
    const bool is_share = metric.kind == MetricKind::share;
    const auto [change, interval] = is_share ? change_in_points(from, to) : change_in_percent(from, to);
    const double shown = std::round(10 * change.value()) / 10 + 0.0;  // adding zero turns -0 into 0
    return marked(change, fmt::format("{}{}{}{}", shown < 0 ? "" : "+", tenths_text(shown), is_share ? "" : "%",
                                      interval.known() ? interval_text(interval.value()) : ""));
}

TableColumn column_for(const Shown& shown) {
    constexpr size_t longest_heading = 40, longest_unit = 12;
    return {shortened(for_terminal(shown.label), longest_heading),
            shortened(for_terminal(shown.metric->scaled_unit()), longest_unit)};
}

std::string subject_name(const Subject& subject) {
    if (subject.kind != Subject::region) return subject.kind == Subject::job ? job_row : "(unmarked)";
    return for_terminal(fmt::to_string(fmt::join(subject.path, "/")));
}

GroupTable::GroupTable(const Study& study, const std::vector<Row>& rows, bool with_further_metrics) {
    const auto add = [&](TableColumn column, const std::function<std::string(const Row&, const Cell&)>& text) {
        for (const Row& row : rows) column.cells.push_back(text(row, row.subject->cells.at(row.group)));
        const auto has_figure = [](const std::string& cell) { return !cell.empty() && cell != "-"; };
        if (columns.empty() || std::ranges::any_of(column.cells, has_figure)) columns.push_back(std::move(column));
    };
    const auto add_cost = [&](TableColumn column, Sample Cell::*cost) {
        add(std::move(column), [&](const Row&, const Cell& cell) { return mean_cell(plain_amount, cell.*cost); });
    };
    const auto add_change = [&](Sample Cell::*cost) {
        add({"change"}, [&](const Row& row, const Cell& cell) -> std::string {
            const size_t reference = study.groups[row.group].reference.value_or(row.group);
            if (reference == row.group) return "";
            const auto base = row.subject->cells.find(reference);
            return base == row.subject->cells.end() ? "-" : change_cell(plain_amount, base->second.*cost, cell.*cost);
        });
    };

    add({listed(study.varied_keys, study.varied_keys.size())},
        [&](const Row& row, const Cell&) { return values_text(study.groups[row.group].shown, study.varied_keys); });
    add({"runs"}, [&](const Row& row, const Cell& cell) {
        return study.is_whole(row.group, cell)
                   ? fmt::to_string(cell.costs.size())
                   : fmt::format("{} of {}", cell.costs.size(), study.groups[row.group].runs.size());
    });
    add_cost({"time", "s"}, &Cell::time);
    add_change(&Cell::time);
    add({"speed-up"}, [](const Row&, const Cell& cell) { return estimate_cell(cell.speedup, 1, 2); });
    add({"efficiency", "%"}, [](const Row&, const Cell& cell) { return estimate_cell(cell.efficiency, 100, 0); });
    add_cost({"energy", "J"}, &Cell::energy);
    add_change(&Cell::energy);
    std::set<std::string_view> shown{"time_s"};
    for (const Control& control : controls) {
        if (!is_any_asked_for(study, control)) continue;
        const Metric& metric = metric_named(control.metric);
        if (metric.kind != MetricKind::rate) shown.insert(metric.name);
        // A power adds up over the sockets, and its limit is for each.
        const bool adds_up = metric.kind == MetricKind::rate;
        add({control.subject, metric.scaled_unit() + (adds_up ? "/socket" : "")},
            [&](const Row& row, const Cell& cell) {
                if (adds_up && row.subject->kind != Subject::job) return std::string();
                const Figure achieved = cell[study.metric(metric.name)].mean();
                const unsigned sockets = adds_up ? std::max(study.runs[cell.costs.front().run].sockets, 1U) : 1;
                return marked(achieved, rounded(metric.scaled(achieved.value()) / sockets));
            });
    }
    add_cost({"energy x time", "J s"}, &Cell::energy_delay);
    for (const Shown& further :
         shown_in(built_in_metrics(), with_further_metrics ? view::diff_main | view::over_nodes : 0)) {
        if (!shown.insert(further.metric->name).second) continue;
        add(column_for(further), [&](const Row&, const Cell& cell) {
            return mean_cell(*further.metric, cell[study.metric(further.metric->name)]);
        });
    }
    for (const Row& row : rows) {
        const Cell& cell = row.subject->cells.at(row.group);
        marks.cells.emplace_back(cell.is_best && cell.is_tradeoff ? "+ best"
                                 : cell.is_best                   ? "  best"
                                 : cell.is_tradeoff               ? "+"
                                                                  : "");
    }
}

std::vector<const Subject*> subjects_within(const Study& study, size_t most_rows, size_t most_regions) {
    const size_t regions = study.subjects.size() - 2, room = most_rows / study.groups.size();
    std::vector<const Subject*> subjects{&study.job()};
    for (size_t region = 1; region <= std::min(regions, most_regions) && region + 2 <= room; ++region)
        subjects.push_back(&study.subjects[region]);
    if (regions > 0 && room >= 2) subjects.push_back(&study.unmarked());
    return subjects;
}

std::string overview(const Study& study) {
    std::vector<std::string> common = study.keys;
    std::erase_if(common, [&](const std::string& key) { return std::ranges::count(study.varied_keys, key) > 0; });
    return fmt::format("{} in {}{}{}", counted(study.runs.size(), "run"), counted(study.groups.size(), "group"),
                       study.varied_keys.empty() ? "" : " by " + listed(study.varied_keys, study.varied_keys.size()),
                       common.empty() ? "" : "; all with " + labels_text(study.groups.front().shown, common));
}

std::string legend(const Study& study) {
    std::string text = study.runs.size() > study.groups.size()
                           ? "Means ± their 95% intervals."
                           : "Single runs have no intervals, so repeat them before trusting a few per cent.";
    if (in_any_cell(study,
                    [](const Cell& cell) { return cell.energy.mean().estimated() || cell.time.mean().estimated(); }))
        text += " ~ rests on a figure that may be off by more than 10%.";
    if (std::ranges::any_of(study.groups, [](const Group& group) { return bool(group.smallest); }))
        text +=
            " Speed-ups are over the fewest ranks and threads with the same other labels, and hold only if the "
            "whole problem kept its size.";
    text += study.boundary.empty() ? " No group has energy in all of its runs."
                                   : fmt::format(" Energy is {}.", study.boundary);
    if (in_any_cell(study, [](const Cell& cell) { return cell.is_tradeoff; }))
        text += " + marks the best trade-offs: no other group took less of both time and energy.";
    return text;
}

std::string advice_heading(const Study& study) {
    const auto is_default = [](const auto& label) { return label.second == default_setting; };
    return fmt::format("Least energy within {:g}% of the {}'s time", 100 * study.terms.max_slowdown,
                       std::ranges::all_of(study.terms.baseline, is_default) ? "default" : "baseline");
}

std::vector<std::string> advice_lines(const Study& study, const Subject& subject) {
    std::vector<std::string> keys = study.varied_keys, lines;
    std::erase_if(keys, [&](const std::string& key) { return study.terms.baseline.contains(key); });
    lines.reserve(subject.advice.size());
    for (const auto& [baseline, text] : subject.advice)
        lines.push_back(
            keys.empty() ? text : fmt::format("with {}, {}", labels_text(study.groups[baseline].shown, keys), text));
    return lines;
}

std::string study_summary(const Study& study) {
    const std::vector<const Subject*> subjects = subjects_within(study, most_summary_rows, most_summary_regions);
    std::string text = wrapped("", overview(study));
    for (const std::string& note : study.notes) text += wrapped("Note: ", for_terminal(note));
    const bool has_all = study.groups.size() <= most_summary_rows &&
                         (subjects.size() == study.subjects.size() || study.subjects.size() == 2);
    return fmt::format(
        "{}\n{}{}{}", text, summary_table(study, subjects),
        wrapped("", for_terminal(legend(study)) + (has_all ? "" : " compare.csv has all groups and regions.")),
        summary_advice(study, subjects));
}

}  // namespace jobmeter::merge::study
