#include "merge/output/region_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <queue>

#include "agent/base/text.hpp"
#include "merge/base/wording.hpp"
#include "merge/output/terminal.hpp"

namespace jobmeter::merge {
namespace {

constexpr size_t most_regions_shown = 40, deepest_indent = 6;
constexpr size_t table_width = terminal_columns - 14;  // leaves room for a word on each region

struct TableRow {
    std::string label;
    Figure calls;
    Sums sums;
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
    explicit RowChooser(const Model& model) : model_(model), children_(model.regions.size()), shown_(children_.size()) {
        const auto has_energy = [](const Region& region) { return region.inclusive[Quantity::package_energy].known(); };
        order_by_ = std::ranges::all_of(model.regions, has_energy) ? Quantity::package_energy : Quantity::time;
        for (size_t i = 1; i < children_.size(); ++i) children_[model.tree.regions[i].parent].push_back(i);
        for (auto& siblings : children_)
            std::ranges::stable_sort(siblings, std::greater{}, [&](size_t i) { return size(i); });

        // The largest regions whose parents are shown too; of equals, the first by name.
        std::priority_queue<std::pair<double, ptrdiff_t>> candidates;
        candidates.emplace(0, 0);
        for (size_t count = 0; count <= most_regions_shown && !candidates.empty(); ++count) {
            const size_t region = -candidates.top().second;
            candidates.pop();
            shown_[region] = true;
            for (const size_t child : children_[region])
                candidates.emplace(size(child), -static_cast<ptrdiff_t>(child));
        }
    }

    std::vector<TableRow> rows() const {
        std::vector<TableRow> rows;
        add_children(0, rows);
        if (!rows.empty()) rows.push_back({"(unmarked)", {}, model_.job().exclusive});
        rows.push_back({"(job)", {}, model_.job().inclusive});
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
                rows.push_back({indent + (name.empty() ? "\"\"" : for_terminal(name)), region.calls, region.inclusive});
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
        legend.emplace_back("Top-down: retiring, bad speculation, front-end bound, back-end bound.");
    if (model.regions.size() > most_regions_shown + 1) {
        legend.push_back(fmt::format("Shown are the {} largest of {} regions by {}; report.csv has all.",
                                     most_regions_shown, model.regions.size() - 1, chooser.order()));
    }
    const std::string table = lay_out(columns, table_width);
    return legend.empty() ? table : table + wrapped("", fmt::to_string(fmt::join(legend, " ")));
}

std::string count_tables(const Model& model) {
    constexpr size_t longest_heading = 40, figures_width = terminal_columns - 30;
    const std::vector<TableRow> rows = RowChooser{model}.rows();
    TableColumn names{"region"};
    for (const TableRow& row : rows) names.cells.push_back(row.label);
    std::vector<std::vector<TableColumn>> tables;
    size_t width = figures_width;
    for (const Metric& metric : model.metrics) {
        const bool event = metric.quantity && is_event(*metric.quantity);
        if (!event && !metric.name.starts_with("mesh_")) continue;
        if (std::ranges::none_of(rows, [&](const TableRow& row) { return metric.of(row.sums).known(); })) continue;
        TableColumn column{
            shortened(metric.name.substr(0, event ? metric.name.size() : metric.name.rfind('_')), longest_heading),
            event ? "count" : "GB"};
        size_t widest = std::max(column.heading.size(), column.unit.size());
        for (const TableRow& row : rows) {
            column.cells.push_back(cell_text(metric.of(row.sums), event ? Style::count : Style::giga));
            widest = std::max(widest, column.cells.back().size());
        }
        if (width + widest + 2 > figures_width) {
            tables.push_back({names});
            width = 0;
        }
        width += widest + 2;
        tables.back().push_back(std::move(column));
    }
    std::string text;
    for (const auto& table : tables) text += (text.empty() ? "" : "\n") + lay_out(table, terminal_columns);
    return text;
}

}  // namespace jobmeter::merge
