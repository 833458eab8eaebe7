// Reduces any number of ranks, sockets and nodes to what the page's heat maps can show.
#include <algorithm>
#include <functional>
#include <numeric>

#include "merge/model/functions.hpp"
#include "merge/output/page_data.hpp"

namespace jobmeter::merge {
namespace {

constexpr size_t most_heat_columns = 192, most_heat_rows = 16, most_listed_nodes = 16, usual_regions_of_nodes = 4;
constexpr double least_lag_of_a_node = 0.01;  // of the job's time; regions of a moment differ by any factor

using Namer = std::function<std::string(size_t item)>;

struct Mean {
    void add(double value) {
        sum += value;
        ++count;
    }
    double value() const { return sum / to_double(count); }

    double sum = 0;
    size_t count = 0;
};

// Many values in few columns, each of which keeps its extremes: a mean would hide the one slow rank.
class HeatRow {
public:
    // Of a metric, or of the time in a region's own code. The page finds a label for those that have none.
    HeatRow(size_t items, std::string_view metric, std::optional<size_t> region = {}, std::string_view label = {})
        : items_(items),
          columns_(std::min(items, most_heat_columns)),
          metric_(metric),
          label_(label),
          region_(region) {}

    // In the order of the items. Each is compared with the others of its group.
    void add(size_t item, const Figure& figure, size_t group = 0) {
        if (!figure.known()) return;
        const Cell cell{figure, item};
        const size_t column = item * columns_ / items_;
        if (parts_.empty() || parts_.back().column != column || parts_.back().group != group)
            parts_.push_back({column, group, cell, cell});
        Part& part = parts_.back();
        if (figure.value() < part.low.figure.value()) part.low = cell;
        if (figure.value() > part.high.figure.value()) part.high = cell;
        means_[group].add(figure.value());
    }

    bool empty() const { return parts_.empty(); }

    // Around each group's mean, unless another centre is given.
    void write(JsonWriter& json, const Namer& name, std::optional<double> median = {}) const {
        const auto centre_of = [&](size_t group) { return median.value_or(means_.at(group).value()); };
        std::vector<Extremes> columns(columns_);
        Extremes all;
        for (const Part& part : parts_) {
            for (Cell cell : {part.low, part.high}) {
                cell.centre = centre_of(part.group);
                columns[part.column].add(cell);
                all.add(cell);
            }
        }
        const auto write_cell = [&](const Cell& cell) {
            write_page_figure(json.key("value"), cell.figure);
            json.key("who").value(cell.figure.known() ? name(cell.item) : "");
            if (means_.size() > 1) write_page_figure(json.key("centre"), Figure::real(cell.centre));
        };
        json.line(0).key("metric").value(metric_);
        json.key("region").value(region_);
        json.key("label").value(label_);
        json.key("centre").value(all.high.centre);
        json.key("low").object([&] { write_cell(all.low); });
        json.key("high").object([&] { write_cell(all.high); });
        json.key("cells").objects(columns, [&](const Extremes& column) {
            write_cell(column.high.excess() >= -column.low.excess() ? column.high : column.low);
        });
    }

private:
    struct Cell {
        double excess() const { return (figure.value() - centre) / (centre > 0 ? centre : 1); }

        Figure figure;
        size_t item = 0;
        double centre = 0;
    };
    struct Part {  // what one group has in one column
        size_t column, group;
        Cell low, high;
    };
    struct Extremes {
        void add(const Cell& cell) {
            if (!low.figure.known() || cell.excess() < low.excess()) low = cell;
            if (!high.figure.known() || cell.excess() > high.excess()) high = cell;
        }

        Cell low, high;
    };

    size_t items_, columns_;
    std::string_view metric_, label_;
    std::optional<size_t> region_;
    std::vector<Part> parts_;
    std::map<size_t, Mean> means_;
};

void write_heat_columns(JsonWriter& json, size_t items, const Namer& name) {
    std::vector<size_t> columns(std::min(items, most_heat_columns));
    std::iota(columns.begin(), columns.end(), 0);
    json.key("count").value(items);
    json.key("columns").array(
        columns, [&](size_t column) { json.value(name((column * items + columns.size() - 1) / columns.size())); });
}

// The page's regions with most time of their own, and the time outside regions.
std::vector<size_t> hottest_regions(const Model& model, const PageRegions& regions) {
    const auto own_seconds = [&](size_t i) {
        return model.regions[i].exclusive[Quantity::time].value() * static_cast<double>(model.regions[i].ranks);
    };
    std::vector<size_t> hottest = regions.shown;
    std::erase_if(hottest, [&](size_t i) { return own_seconds(i) < 0.005 * model.rank_seconds; });
    std::ranges::stable_sort(hottest, std::greater{}, own_seconds);
    hottest.resize(std::min(hottest.size(), most_heat_rows));
    return hottest;
}

// A rank's own time in each of the job's regions that it entered.
std::vector<std::pair<unsigned, uint64_t>> own_times(const Model& model, const RunRank& entry) {
    const Record& record = model.run.records[entry.record];
    const std::vector<Count> unpacked = entry.rank->rows.unpack();
    std::vector<RegionRow> rows = region_rows(unpacked);
    std::ranges::sort(rows, {}, &RegionRow::region);
    uint64_t covered_ns = entry.rank->marked_ns;
    for (const auto& [region, time_ns] : function_rows(record, *entry.rank)) {
        rows.push_back({region, 0, time_ns});
        if (!record.regions[region].parent) covered_ns += time_ns;
    }
    std::vector<std::pair<unsigned, uint64_t>> times{
        {0, entry.rank->time_ns - std::min(covered_ns, entry.rank->time_ns)}};
    for (const RegionRow& row : rows) {
        times.emplace_back(model.tree.places[entry.record][row.region].region, row.time_ns);
        for (unsigned above = record.regions[row.region].parent; above; above = record.regions[above].parent) {
            const auto found = std::ranges::lower_bound(rows, above, {}, &RegionRow::region);
            if (found->region != above) continue;
            uint64_t& parent_ns = times[found - rows.begin() + 1].second;
            parent_ns -= std::min(parent_ns, row.time_ns);
            break;
        }
    }
    return times;
}

// A rank is compared with those of its launch. One that is a launch by itself is compared with others beside it.
size_t group_of_rank(const Run& run, size_t rank) {
    const unsigned world = run.ranks[rank].rank->id.world;
    const auto is_of_it = [&](size_t other) {
        return other < run.ranks.size() && run.ranks[other].rank->id.world == world;
    };
    return is_of_it(rank - 1) || is_of_it(rank + 1) ? world : run.worlds.size() + run.round_of[world];
}

// The ranks' times by rank and by host. The first row is all their work, and the others are the hottest regions.
struct WorkTimes {
    WorkTimes(const Model& model, const PageRegions& regions, Workers& workers)
        : hottest(hottest_regions(model, regions)) {
        const std::vector<RunRank>& ranks = model.run.ranks;
        std::vector<size_t> row_of(model.regions.size());
        rows.emplace_back(ranks.size(), "time_s", std::nullopt, work_label(model));
        for (const size_t region : hottest) {
            row_of[region] = rows.size();
            rows.emplace_back(ranks.size(), "time_s", regions.index_of[region]);
        }
        struct Entry {
            size_t row, rank;
            uint64_t time_ns;
        };
        const auto add_entries = [&](size_t rank, std::vector<Entry>& entries) {
            uint64_t work_ns = 0;
            for (const auto& [region, time_ns] : own_times(model, ranks[rank])) {
                if (row_of[region]) entries.push_back({row_of[region], rank, time_ns});
                if (model.all_mpi ? !is_mpi_call(model.tree.regions[region].name) : region != 0) work_ns += time_ns;
            }
            entries.push_back({0, rank, work_ns});
        };
        constexpr size_t batch = 1024;
        workers.in_order(
            "writing report.html", (ranks.size() + batch - 1) / batch,
            [&](size_t index) {
                std::vector<Entry> entries;
                for (size_t i = index * batch; i < std::min(ranks.size(), (index + 1) * batch); ++i)
                    add_entries(i, entries);
                return entries;
            },
            [&](size_t, const std::vector<Entry>& entries) {
                std::vector<Mean>* means = nullptr;
                size_t last_rank = SIZE_MAX, group = 0;
                for (const auto& [row, rank, time_ns] : entries) {
                    if (std::exchange(last_rank, rank) != rank) {
                        auto& rounds = of_hosts[model.run.records[ranks[rank].record].host];
                        means = &rounds.try_emplace(model.run.round_of[ranks[rank].rank->id.world], rows.size())
                                     .first->second;
                        group = group_of_rank(model.run, rank);
                    }
                    rows[row].add(rank, Figure::real(to_seconds(time_ns)).estimated_if(model.run.uneven), group);
                    (*means)[row].add(to_seconds(time_ns));
                }
            });
    }

    // Waiting hides a slow rank, so it is left out as far as it is known.
    static std::string_view work_label(const Model& model) {
        return model.all_mpi ? "Time outside MPI" : "Time in regions";
    }

    // As a region's time, it is the mean over ranks that ran side by side, and adds up over launches that did not.
    struct OfHost {
        Figure seconds;
        size_t ranks = 0;
    };
    OfHost on_host(std::string_view host, size_t row) const {
        OfHost all;
        const auto found = of_hosts.find(host);
        if (found == of_hosts.end()) return all;
        for (const auto& [round, means] : found->second) {
            if (means[row].count) all.seconds += Figure::real(means[row].value());
            all.ranks += means[row].count;
        }
        return all;
    }

    std::vector<size_t> hottest;
    std::vector<HeatRow> rows;
    std::map<std::string_view, std::map<unsigned, std::vector<Mean>>> of_hosts;  // by round, and by row
};

void write_rank_heat(JsonWriter& json, const Model& model, const WorkTimes& times) {
    const auto number = [&](size_t i) {
        const RankId id = model.run.ranks[i].rank->id;
        return model.run.worlds.size() > 1 ? fmt::format("rank {} of world {}", id.rank, id.world)
                                           : fmt::format("rank {}", id.rank);
    };
    const auto name = [&](size_t i) {
        const std::string& host = model.run.records[model.run.ranks[i].record].host;
        return model.nodes > 1 ? fmt::format("{} on {}", number(i), page_host_name(host)) : number(i);
    };
    json.object([&] {
        write_heat_columns(json, model.run.ranks.size(), number);
        // The sum of the regions says nothing new where there is only one.
        json.key("rows").objects(std::span{times.rows}.subspan(model.regions.size() > 2 ? 0 : 1),
                                 [&](const HeatRow& row) { row.write(json, name); });
    });
}

void write_socket_heat(JsonWriter& json, const Model& model) {
    std::vector<HeatRow> rows;
    for (const Shown& shown : shown_in(model.metrics, view::socket_heat)) {
        HeatRow row{model.sockets.size(), shown.metric->name, std::nullopt, shown.label};
        for (size_t i = 0; i < model.sockets.size(); ++i) row.add(i, shown.metric->of(model.sockets[i]));
        if (!row.empty() && rows.size() < most_heat_rows) rows.push_back(std::move(row));
    }
    const auto name = [&](size_t socket) { return page_socket_name(model, socket); };
    json.object([&] {
        write_heat_columns(json, model.sockets.size(), name);
        json.key("rows").objects(rows, [&](const HeatRow& row) { row.write(json, name); });
    });
}

// The nodes side by side, with the outliers of report.json's `spread` and those of the ranks' times.
class NodeHeat {
public:
    NodeHeat(const Model& model, const PageRegions& regions, const WorkTimes& times) : times_(times) {
        const std::map<std::string, Sums> nodes = sums_of_nodes(model);
        for (const auto& [host, sums] : nodes) hosts_.push_back(host);
        const Metric& time = metric_named("time_s");
        const double least_lag_s = least_lag_of_a_node * time.of(model.job().inclusive).value();
        const auto with_other_launches = hosts_with_other_steps(model.run, WhichSteps::launches);
        for (size_t row = 0; row < times.rows.size() && model.regions.size() > 1; ++row) {
            std::vector<Figure> means;
            means.reserve(hosts_.size());
            for (const std::string& host : hosts_)
                means.push_back(times.on_host(host, row).seconds.estimated_if(model.run.uneven));
            HeatRow heat = row ? HeatRow{hosts_.size(), time.name, regions.index_of[times.hottest[row - 1]]}
                               : HeatRow{hosts_.size(), time.name, std::nullopt, WorkTimes::work_label(model)};
            const bool is_added = add(time, std::move(heat), std::move(means), least_lag_s, with_other_launches);
            if (is_added && row > usual_regions_of_nodes && rows_.back().outliers.empty()) rows_.pop_back();
        }
        const auto with_other_steps = hosts_with_other_steps(model.run, WhichSteps::all);
        const size_t most_rows = rows_.size() + most_heat_rows;
        for (const Metric& metric : model.metrics) {
            if (rows_.size() == most_rows || !(metric.has(view::over_nodes) || metric.unit == "W")) continue;
            std::vector<Figure> figures;
            figures.reserve(nodes.size());
            for (const auto& [host, sums] : nodes) figures.push_back(metric.of(sums));
            add(metric, {hosts_.size(), metric.name}, std::move(figures), 0, with_other_steps);
        }
        std::set<size_t> seen;
        for (const Row& row : rows_) {
            std::ranges::copy_if(row.outliers, std::back_inserter(outliers_),
                                 [&](size_t node) { return seen.insert(node).second; });
        }
    }

    std::vector<std::string> outlying_hosts() const {
        std::vector<std::string> hosts;
        std::ranges::transform(outliers_, std::back_inserter(hosts), [&](size_t node) { return hosts_[node]; });
        return hosts;
    }

    void write(JsonWriter& json) const {
        const auto name = [&](size_t node) { return page_host_name(hosts_[node]); };
        std::vector<size_t> listed_nodes = outliers_;
        for (size_t node = 0; hosts_.size() <= most_listed_nodes && node < hosts_.size(); ++node) {
            if (!std::ranges::count(outliers_, node)) listed_nodes.push_back(node);
        }
        listed_nodes.resize(std::min(listed_nodes.size(), most_listed_nodes));
        write_heat_columns(json, hosts_.size(), name);
        json.key("rows").objects(rows_, [&](const Row& row) {
            row.heat.write(json, name, row.median);
            json.key("outliers").value(row.outliers.size());
        });
        json.key("outliers").value(outliers_.size());
        json.key("listed").objects(listed_nodes, [&](size_t node) {
            json.line(0).key("host").value(name(node));
            json.key("ranks").value(times_.on_host(hosts_[node], 0).ranks);
            json.key("figures").array(rows_, [&](const Row& row) { write_page_figure(json, row.figures[node]); });
            json.key("isOutlier").array(rows_, [&](const Row& row) {
                json.value(std::ranges::count(row.outliers, node) > 0);
            });
        });
    }

private:
    struct Row {
        HeatRow heat;
        std::vector<Figure> figures;  // by node
        double median;
        std::vector<size_t> outliers;  // the farthest first
    };

    // False if fewer than two nodes have the figure.
    bool add(const Metric& metric, HeatRow heat, std::vector<Figure> figures, double least_distance,
             const std::set<std::string_view>& excused) {
        std::vector<NodeValue> values;
        for (size_t node = 0; node < hosts_.size(); ++node) {
            heat.add(node, figures[node]);
            if (figures[node].known()) values.push_back({hosts_[node], figures[node].value()});
        }
        if (values.size() < 2) return false;
        const Spread spread = spread_of(metric, values, excused);
        Row& row = rows_.emplace_back(Row{std::move(heat), std::move(figures), spread.median});
        for (const NodeValue& outlier : spread.outliers) {
            if (std::abs(outlier.value - spread.median) >= least_distance)
                row.outliers.push_back(std::ranges::lower_bound(hosts_, outlier.host) - hosts_.begin());
        }
        return true;
    }

    const WorkTimes& times_;
    std::vector<std::string> hosts_;
    std::vector<Row> rows_;
    std::vector<size_t> outliers_;  // in any row, those in time first
};

}  // namespace

std::vector<std::string> write_heat_maps(JsonWriter& json, const Model& model, const PageRegions& regions,
                                         Workers& workers) {
    const WorkTimes times{model, regions, workers};
    const NodeHeat nodes{model, regions, times};
    write_rank_heat(json.line(0).key("rankHeat"), model, times);
    write_socket_heat(json.line(0).key("socketHeat"), model);
    json.line(0).key("nodeHeat").object([&] { nodes.write(json); });
    return nodes.outlying_hosts();
}

}  // namespace jobmeter::merge
