#include "merge/output/region_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <queue>

#include "common/os/text.hpp"
#include "common/output/terminal.hpp"
#include "merge/base/wording.hpp"

namespace jobmeter::merge {
namespace {

constexpr size_t most_regions_shown = 40, deepest_indent = 6;

struct TableRow {
    std::string label;
    Figure calls;
    Sums sums;
    std::string_view verdict;
};

enum class Style { amount, giga, percent, share_of_job, index, count };

struct ColumnKind {
    std::string_view heading, unit, metric;
    Style style;
    bool only_with_room = false;
};

constexpr ColumnKind column_kinds[] = {
    {"time", "s", "time_s", Style::amount},
    {"share", "%", "time_s", Style::share_of_job, true},
    {"min", "s", "time_min_s", Style::amount, true},
    {"max", "s", "time_max_s", Style::amount, true},
    {"slowest", "rank", "time_max_rank", Style::index, true},
    {"imbal.", "%", "imbalance", Style::percent},
    {"package", "J", "package_energy_j", Style::amount},
    {"share", "%", "package_energy_j", Style::share_of_job},
    {"power", "W", "package_power_w", Style::amount},
    {"DRAM", "J", "dram_energy_j", Style::amount},
    {"memory", "GB/s", "memory_bandwidth_bytes_per_s", Style::giga},
    {"uncore", "GHz", "uncore_frequency_hz", Style::giga},
    {"IPC", "", "ipc", Style::amount, true},
    {"ret", "%", "tma_retiring", Style::percent},
    {"spec", "%", "tma_bad_speculation", Style::percent},
    {"front", "%", "tma_frontend_bound", Style::percent},
    {"back", "%", "tma_backend_bound", Style::percent},
    {"SMT", "%", "tma_smt_contention", Style::percent},
};

class RowChooser {
public:
    explicit RowChooser(const Model& model) : model_(model), children_(model.regions.size()) {
        const auto has_energy = [](const Region& region) { return region.inclusive[Quantity::package_energy].known(); };
        order_by_ = std::ranges::all_of(model.regions, has_energy) ? Quantity::package_energy : Quantity::time;
        for (size_t i = 1; i < children_.size(); ++i) children_[model.tree.regions[i].parent].push_back(i);
        for (auto& siblings : children_)
            std::ranges::stable_sort(siblings, std::greater{}, [&](size_t i) { return size(i); });
        shown_ = largest_regions(model, most_regions_shown, order_by_);
    }

    std::vector<TableRow> rows() const {
        std::vector<TableRow> rows;
        add_children(0, rows);
        if (!rows.empty()) rows.push_back({"(unmarked)", {}, model_.job().exclusive, model_.verdict(0, false)});
        rows.push_back({"(job)", {}, model_.job().inclusive, model_.verdict(0, true)});
        return rows;
    }

    std::string_view order() const { return order_by_ == Quantity::time ? "time" : "energy"; }

private:
    double size(size_t region) const { return model_.regions[region].inclusive[order_by_].value(); }

    void add_children(size_t parent, std::vector<TableRow>& rows) const {
        const std::string indent(2 * std::min<size_t>(model_.tree.regions[parent].depth, deepest_indent), ' ');
        TableRow rest;
        size_t hidden = 0;
        for (const size_t child : children_[parent]) {
            const Region& region = model_.regions[child];
            if (shown_[child]) {
                const std::string& name = model_.tree.regions[child].name;
                rows.push_back({indent + (name.empty() ? "\"\"" : for_terminal(name)), region.calls, region.inclusive,
                                model_.verdict(child, true)});
                add_children(child, rows);
                continue;
            }
            ++hidden;
            rest.calls += region.calls;
            rest.sums[Quantity::time] += region.inclusive[Quantity::time];
            for (const Quantity quantity : model_.run.quantities.additive)
                rest.sums[quantity] += region.inclusive[quantity];
        }
        // Only at the top is a row needed to close the sum: a parent's own row holds its hidden children.
        rest.label = fmt::format("({} more)", hidden);
        if (hidden && parent == 0) rows.push_back(rest);
    }

    const Model& model_;
    Quantity order_by_;
    std::vector<std::vector<size_t>> children_;
    std::vector<bool> shown_;
};

std::string cell_text(const Figure& figure, Style style) {
    if (!figure.known()) return figure.exists() ? "-" : "";
    const std::string mark = figure.estimated() ? "~" : "";
    const double value = figure.value();
    switch (style) {
    case Style::amount: return mark + rounded(value);
    case Style::giga: return mark + (value < 1e9 ? fmt::format("{:.2f}", value / 1e9) : rounded(value / 1e9));
    case Style::percent: return mark + fmt::format("{:.0f}", 100 * value);
    case Style::share_of_job: return mark + fmt::format("{:.1f}", 100 * value);
    case Style::count: return mark + fmt::to_string(figure.count());
    case Style::index: break;
    }
    return value < 1e9 ? fmt::to_string(figure.count()) : rounded(value);
}

// Empty if no row has a figure.
std::optional<TableColumn> figure_column(const ColumnKind& kind, const std::vector<TableRow>& rows) {
    const Metric& metric = metric_named(kind.metric);
    const Figure of_job = metric.of(rows.back().sums);
    TableColumn column{std::string{kind.heading}, std::string{kind.unit}};
    bool any_known = false;
    for (const TableRow& row : rows) {
        Figure figure = metric.of(row.sums);
        if (kind.style == Style::share_of_job) figure = rows.size() > 1 ? ratio(figure, of_job, too_large) : Figure{};
        any_known = any_known || figure.known();
        column.cells.push_back(cell_text(figure, kind.style));
    }
    return any_known ? std::optional{column} : std::nullopt;
}

}  // namespace

std::vector<bool> largest_regions(const Model& model, size_t most, Quantity by) {
    std::vector<std::vector<size_t>> children(model.regions.size());
    for (size_t i = 1; i < children.size(); ++i) children[model.tree.regions[i].parent].push_back(i);
    std::vector<bool> chosen(children.size());
    for (const Finding& finding : model.findings) {
        for (size_t region = finding.region; region; region = model.tree.regions[region].parent) chosen[region] = true;
    }
    // Those with findings come first, and of equals the first by name.
    std::priority_queue<std::tuple<bool, double, ptrdiff_t>> candidates;
    candidates.emplace(true, 0, 0);
    std::vector<bool> shown(children.size());
    for (size_t count = 0; count <= most && !candidates.empty(); ++count) {
        const size_t region = -std::get<2>(candidates.top());
        candidates.pop();
        shown[region] = true;
        for (const size_t child : children[region]) {
            candidates.emplace(chosen[child], model.regions[child].inclusive[by].value(),
                               -static_cast<ptrdiff_t>(child));
        }
    }
    return shown;
}

std::string region_table(const Model& model) {
    const RowChooser chooser{model};
    const std::vector<TableRow> rows = chooser.rows();
    const auto has = [&](Quantity quantity) {
        return std::ranges::any_of(rows, [&](const TableRow& row) { return row.sums[quantity].known(); });
    };
    const bool room = !has(Quantity::package_energy) && !has(Quantity::memory);

    std::vector<TableColumn> columns{{"region"}};
    for (const TableRow& row : rows) columns[0].cells.push_back(row.label);
    if (rows.size() > 1 && (room || !has(Quantity::slots))) {
        TableColumn& calls = columns.emplace_back(TableColumn{"calls"});
        for (const TableRow& row : rows) calls.cells.push_back(cell_text(row.calls, Style::index));
    }
    for (const ColumnKind& kind : column_kinds) {
        const bool compares_ranks = kind.metric.starts_with("time_m") || kind.metric == "imbalance";
        if ((kind.only_with_room && !room) || (compares_ranks && model.run.ranks.size() < 2)) continue;
        if (auto column = figure_column(kind, rows)) columns.push_back(std::move(*column));
    }
    if (rows.size() == 1 && columns.size() <= 2) return {};  // the headline has the time

    std::vector<std::string> legend;
    const auto is_marked = [](const std::string& cell) { return cell.starts_with('~'); };
    if (std::any_of(columns.begin() + 1, columns.end(),
                    [&](const TableColumn& column) { return std::ranges::any_of(column.cells, is_marked); })) {
        legend.emplace_back("~ may be off by more than 10%.");
    }
    if (has(Quantity::slots))
        legend.emplace_back(
            "Top-down, of all slots: retired, lost to speculation, stalled in the front end, in the back end.");
    if (model.regions.size() > most_regions_shown + 1) {
        legend.push_back(fmt::format("Shown are the {} largest of {} regions by {}; report.csv has all.",
                                     most_regions_shown, model.regions.size() - 1, chooser.order()));
    }
    TableColumn verdicts{model.findings.empty() ? "" : "finding"};
    for (const TableRow& row : rows) verdicts.cells.emplace_back(row.verdict);
    const std::string table = lay_out(columns, verdicts);
    return legend.empty() ? table : table + wrapped("", fmt::to_string(fmt::join(legend, " ")));
}

std::string count_tables(const Model& model) {
    constexpr size_t longest_heading = 40;
    const std::vector<TableRow> rows = RowChooser{model}.rows();
    TableColumn names{"region"};
    for (const TableRow& row : rows) names.cells.push_back(row.label);
    std::vector<std::vector<TableColumn>> columns;
    for (const Metric& metric : model.metrics) {
        const bool event = metric.quantity && is_event(*metric.quantity);
        if (!event && !metric.name.starts_with("mesh_")) continue;
        if (std::ranges::none_of(rows, [&](const TableRow& row) { return metric.of(row.sums).known(); })) continue;
        const std::string_view heading = event ? metric.name : kind_of(*metric.quantity).name;
        const bool is_count = metric.unit.empty();
        const std::string_view unit = !event ? "GB" : is_count ? "count" : metric.unit;
        const Style style = !event ? Style::giga : is_count ? Style::count : Style::amount;
        TableColumn column{shortened(heading, longest_heading), std::string{unit}};
        for (const TableRow& row : rows) column.cells.push_back(cell_text(metric.of(row.sums), style));
        columns.push_back({column});
    }
    return columns.empty() ? "" : lay_out_all(names, columns).substr(1);
}

}  // namespace jobmeter::merge
