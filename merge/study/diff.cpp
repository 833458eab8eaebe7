// A study of two groups, side by side, as docs/reports.md describes it.
#include "merge/study/diff.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/os/error.hpp"
#include "merge/base/wording.hpp"
#include "merge/output/json_writer.hpp"
#include "merge/study/gather.hpp"
#include "merge/study/tables.hpp"

namespace jobmeter::merge::study {
namespace {

constexpr size_t most_regions_compared = 60;
constexpr size_t side_a = 0, side_b = 1;
constexpr const char* side_names[] = {"A", "B"};

// One run counts however it ended, as nothing is averaged. Returns notes on the runs that were left out.
std::vector<std::string> add_side(StudyBuilder& builder, const std::filesystem::path& place, size_t side,
                                  Workers& workers) {
    std::optional<Labels> labels;
    const auto take = [&](SavedReport& report) {
        if (labels.value_or(report.labels) != report.labels) {
            throw Error(fmt::format("the runs in {} differ in their labels", place.string()),
                        "use `jobmeter compare` for more than two groups");
        }
        labels = std::exchange(report.labels, Labels{{"side", side_names[side]}});
        builder.add(report);
    };
    std::error_code unreadable;
    if (holds_runs(place) && !std::filesystem::is_empty(place, unreadable)) return gather_runs({place}, workers, take);
    SavedReport report = read_saved_report(place);
    take(report);
    return {};
}

struct Sides {
    Sides(Study&& both, std::vector<std::string> left_out) : study(std::move(both)), notes(std::move(left_out)) {
        for (const Subject& subject : study.subjects) {
            if (subject.kind != Subject::region) continue;
            (subject.cells.size() == 2 ? shared : only_in[subject.cells.begin()->first]).push_back(&subject);
        }
        const std::vector<Trait> of_a = traits_of(run(side_a)), of_b = traits_of(run(side_b));
        for (size_t trait = 0; trait < of_a.size(); ++trait) {
            const std::string &a = of_a[trait].value, &b = of_b[trait].value;
            if (a != b && !a.empty() && !b.empty())
                notes.push_back(fmt::format("{}: {} in A, {} in B", of_a[trait].difference, a, b));
        }
        for (const size_t side : {side_a, side_b}) {
            if (!run(side).complete) notes.push_back(fmt::format("{} is incomplete", side_names[side]));
            if (const int status = run(side).exit_status.value_or(0))
                notes.push_back(fmt::format("{} ended with exit status {}", side_names[side], status));
        }
        if (is_repeated()) notes.insert(notes.end(), study.notes.begin(), study.notes.end());
    }

    const RunFacts& run(size_t side) const { return study.runs[study.groups[side].runs.front()]; }
    bool is_repeated() const { return study.runs.size() > 2; }

    Study study;
    std::vector<std::string> notes;
    std::vector<const Subject*> shared, only_in[2];  // regions, the longest first
};

void write_changes(JsonWriter& json, const Sides& sides, const Subject& subject) {
    json.object([&] {
        for (const auto& entry : sides.study.metric_places) {
            const Metric& metric = sides.study.metrics[entry.second];
            const Sample &a = subject.cells.at(side_a)[entry.second], &b = subject.cells.at(side_b)[entry.second];
            if (metric.kind == MetricKind::index || (!a.mean().exists() && !b.mean().exists())) continue;
            const auto write = [&](const std::string& key, const Estimate& estimate) {
                json.key(key).value(estimate.value);
                if (sides.is_repeated()) json.key(key + "_ci95").value(estimate.interval);
            };
            json.line(3).key(metric.name).object([&] {
                write("a", {a.mean(), a.interval()});
                write("b", {b.mean(), b.interval()});
                write("change_percent", change_in_percent(a, b));
                if (metric.kind == MetricKind::share) write("change_points", change_in_points(a, b));
                json.key("estimated").value(a.mean().estimated() || b.mean().estimated());
            });
        }
    });
}

std::string sides_as_json(const Sides& sides) {
    std::string text;
    JsonWriter json{text};
    const auto write_side = [&](std::string_view key, size_t side) {
        const RunFacts& run = sides.run(side);
        json.line(1).key(key).object([&] {
            json.key("report").value(run.file);
            json.key("runs").value(sides.study.groups[side].runs.size());
            json.key("command").array(run.command);
            json.key("ranks").value(run.ranks);
            json.key("nodes").value(run.nodes);
            json.key("processors").array(run.processors);
            json.key("complete").value(run.complete);
        });
    };
    const auto by_path = [](std::vector<const Subject*> regions) {
        std::ranges::sort(regions, {}, &Subject::path);
        return regions;
    };
    const auto write_path = [&](const Subject* region) { json.array(region->path); };
    json.object([&] {
        json.key("format").value("jobmeter-diff");
        json.key("version").value(1);
        write_side("a", side_a);
        write_side("b", side_b);
        json.line(1).key("notes").array(sides.notes);
        write_changes(json.line(1).key("job"), sides, sides.study.job());
        write_changes(json.line(1).key("unmarked"), sides, sides.study.unmarked());
        json.line(1).key("regions").objects(by_path(sides.shared), [&](const Subject* region) {
            json.line(2).key("path").array(region->path);
            write_changes(json.key("metrics"), sides, *region);
        });
        json.line(1).key("only_in_a").array(by_path(sides.only_in[side_a]), write_path);
        json.line(1).key("only_in_b").array(by_path(sides.only_in[side_b]), write_path);
    });
    return text + '\n';
}

std::vector<TableColumn> columns_of(const Study& study, const Shown& shown, const std::vector<const Subject*>& rows) {
    const Metric& metric = *shown.metric;
    const TableColumn named = column_for(shown);
    const std::string unit = named.unit.empty() ? "" : ' ' + named.unit;
    std::vector<TableColumn> columns{
        {named.heading, "A" + unit}, {"", "B" + unit}, {"", metric.kind == MetricKind::share ? "points" : "change"}};
    // Only the main metrics are worth their columns where just one side has them.
    const int sides_needed = shown.views & view::diff_main ? 1 : 2;
    bool any_known = false;
    for (const Subject* row : rows) {
        const Sample &a = row->cells.at(side_a)[study.metric(metric.name)],
                     &b = row->cells.at(side_b)[study.metric(metric.name)];
        any_known |= a.mean().known() + b.mean().known() >= sides_needed;
        columns[0].cells.push_back(mean_cell(metric, a));
        columns[1].cells.push_back(mean_cell(metric, b));
        columns[2].cells.push_back(change_cell(metric, a, b));
    }
    return any_known ? columns : std::vector<TableColumn>{};
}

// As many tables as the metrics need.
std::string compared_tables(const Study& study, const std::vector<const Subject*>& rows) {
    std::vector<Metric> metrics{built_in_metrics().begin(), built_in_metrics().end()};
    if (std::ranges::none_of(study.runs, &RunFacts::has_devices))
        std::erase_if(metrics, [](const Metric& metric) { return is_of_devices(metric.quantity); });
    for (const auto& [name, place] : study.metric_places) {
        if (!names_a_metric_or_column(name)) metrics.push_back(study.metrics[place]);
    }
    TableColumn names{"region"};
    for (const Subject* row : rows) names.cells.push_back(subject_name(*row));
    std::string tables;
    for (const view::View table : {view::diff_main, view::diff_slots, view::diff_extra}) {
        std::vector<std::vector<TableColumn>> groups;
        for (const Shown& shown : shown_in(metrics, table)) groups.push_back(columns_of(study, shown, rows));
        tables += lay_out_all(names, groups);
    }
    return tables;
}

std::string regions_of_one_side(const Sides& sides, size_t side) {
    std::vector<std::string> phrases;
    for (const Subject* region : sides.only_in[side]) {
        phrases.push_back(shortened(subject_name(*region), 60));
        const Figure time = region->cells.at(side).time.mean();
        if (time.known()) phrases.back() += fmt::format(" ({})", with_unit(time, "s"));
    }
    return phrases.empty() ? "" : wrapped(fmt::format("Only in {}: ", side_names[side]), listed(phrases, 20));
}

std::string introduction(const Sides& sides, size_t side) {
    const RunFacts& run = sides.run(side);
    const size_t others = sides.study.groups[side].runs.size() - 1;
    const std::string text =
        fmt::format("{}{}: {} on {}; {}", run.file, others ? " and " + counted(others, "more run") : "",
                    counted(run.ranks, "rank"), counted(run.nodes, "node"), fmt::join(run.command, " "));
    return wrapped(fmt::format("{}  ", side_names[side]), shortened(for_terminal(text), 2 * terminal_columns));
}

std::string sides_as_text(const Sides& sides) {
    std::string text = introduction(sides, side_a) + introduction(sides, side_b);
    for (const std::string& note : sides.notes) text += wrapped("Note: ", for_terminal(note));

    std::vector<const Subject*> rows = sides.shared;
    rows.resize(std::min(rows.size(), most_regions_compared));
    if (sides.study.subjects.size() > 2) rows.push_back(&sides.study.unmarked());
    rows.push_back(&sides.study.job());
    const std::string tables = compared_tables(sides.study, rows);

    std::string footer = regions_of_one_side(sides, side_a) + regions_of_one_side(sides, side_b);
    if (sides.shared.size() > most_regions_compared) {
        footer += fmt::format("Shown are the {} longest of {} regions; --json has all.\n", most_regions_compared,
                              sides.shared.size());
    }
    if (sides.is_repeated()) footer += "Means ± their 95% intervals.\n";
    if (tables.find('~') != std::string::npos) footer += "~ rests on a figure that may be off by more than 10%.\n";
    return text + tables + (footer.empty() ? "" : '\n' + footer);
}

}  // namespace

std::string side_by_side(const std::filesystem::path& a, const std::filesystem::path& b, bool as_json,
                         Workers& workers) {
    StudyBuilder builder({});
    std::vector<std::string> left_out = add_side(builder, a, side_a, workers);
    std::ranges::move(add_side(builder, b, side_b, workers), std::back_inserter(left_out));
    const Sides sides(std::move(builder).finish(), std::move(left_out));
    return as_json ? sides_as_json(sides) : sides_as_text(sides);
}

}  // namespace jobmeter::merge::study
