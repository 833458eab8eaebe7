#include "merge/export/clustercockpit.hpp"

#include <cmath>

#include "common/os/clock.hpp"
#include "merge/export/node_series.hpp"
#include "merge/model/job_facts.hpp"
#include "merge/output/json_writer.hpp"

namespace jobmeter::merge {
namespace {

using Node = NodeSeries::Node;
using Work = NodeSeries::Work;

Figure user_percent(const Work& work) {
    const Figure user_s = work.sums[Quantity::cpu_time] - Figure::real(work.kernel_s);
    return 100 * ratio(user_s, work.cpus * work.sums[Quantity::time], too_large);
}

Figure runnable_threads(const Work& work) {
    if (!work.sums[Quantity::cpu_time].known() || !work.sums[Quantity::cpu_wait].known()) return {};
    return ratio(work.sums[Quantity::cpu_time] + work.sums[Quantity::cpu_wait], work.sums[Quantity::time], too_large);
}

enum class Counted { by_ranks, by_sockets, by_gpus };

struct ArchiveMetric {
    std::string_view name, prefix, base;
    double factor;
    Counted counted;
    std::string_view metric;                  // jobmeter's,
    Figure (*derive)(const Work&) = nullptr;  // or else this
    std::string_view departure = {};          // from what ClusterCockpit's own collector gives under that name
};

constexpr ArchiveMetric archive_metrics[] = {
    {"cpu_user", "", "", 1, Counted::by_ranks, "", user_percent},
    {"cpu_load", "", "", 1, Counted::by_ranks, "", runnable_threads},
    {"mem_used", "G", "B", 1e-9, Counted::by_ranks, "max_rss_bytes", nullptr,
     "each launch's peak for all its time, so the mean and the minimum are upper bounds"},
    {"flops_any", "G", "F/s", 1e-9, Counted::by_ranks, "flops_per_s", nullptr,
     "each operation counts once, as the counters do not tell its precision: for double precision, double this"},
    {"ipc", "", "IPC", 1, Counted::by_ranks, "ipc"},
    {"clock", "M", "Hz", 1e-6, Counted::by_ranks, "core_frequency_hz"},
    {"mem_bw", "G", "B/s", 1e-9, Counted::by_sockets, "memory_bandwidth_bytes_per_s"},
    {"cpu_power", "", "W", 1, Counted::by_sockets, "package_power_w"},
    {"mem_power", "", "W", 1, Counted::by_sockets, "dram_power_w"},
    {"acc_power", "", "W", 1, Counted::by_gpus, "gpu_power_w"},
    {"acc_utilization", "", "", 100, Counted::by_gpus, "gpu_utilization"},
};

struct ArchiveScope {
    std::string_view name;
    std::vector<Series> series;
};

struct Archived {
    const ArchiveMetric& row;
    uint64_t step_s;
    std::vector<ArchiveScope> scopes;  // the widest first
};

std::vector<Archived> archive_all(const Model& model, const NodeSeries& all, const std::vector<Node>& nodes,
                                  uint64_t duration_s) {
    std::vector<Archived> archived;
    for (const ArchiveMetric& row : archive_metrics) {
        const Metric* metric = find_metric(model.metrics, row.metric);
        if (!metric && !row.derive) continue;
        Archived entry{row, row.counted == Counted::by_ranks && all.has_one_step() ? duration_s : all.step_s()};
        if (row.counted == Counted::by_sockets) {
            entry.scopes = {{"node", all.of_nodes(*metric)}, {"socket", all.of_sockets(*metric)}};
        } else if (row.counted == Counted::by_gpus) {
            entry.scopes = {{"accelerator", all.of_gpus(*metric)}};
        } else {
            ArchiveScope& scope = entry.scopes.emplace_back(ArchiveScope{"node"});
            const auto figure_of = [&](const Work& work) {
                return row.derive ? row.derive(work) : metric->of(work.sums);
            };
            for (const Node& node : nodes) {
                if (auto series = all.of_ranks(node, figure_of, metric && metric->quantity == Quantity::max_rss))
                    scope.series.push_back(std::move(*series));
            }
        }
        std::erase_if(entry.scopes, [](const ArchiveScope& scope) { return scope.series.empty(); });
        if (!entry.scopes.empty()) archived.push_back(std::move(entry));
    }
    return archived;
}

// Six digits are more than any counter's accuracy, and halve the file.
void write_amount(JsonWriter& json, const ArchiveMetric& row, double amount) {
    json.number(fmt::format("{:.6g}", std::clamp(amount * row.factor, 0.0, 1e300) + 0.0));
}

void write_unit(JsonWriter& json, const ArchiveMetric& row) {
    json.key("unit").object([&] {
        json.key("base").value(row.base);
        if (!row.prefix.empty()) json.key("prefix").value(row.prefix);
    });
}

void write_statistics(JsonWriter& json, const ArchiveMetric& row, std::span<const Series> all) {
    double sum = 0, least = all[0].mean, most = least;
    for (const Series& series : all) {
        sum += series.mean;
        least = std::min(least, series.mean);
        most = std::max({most, series.mean, series.peak});
        for (const Figure& value : series.values) {
            if (!value.known()) continue;
            least = std::min(least, value.value());
            most = std::max(most, value.value());
        }
    }
    write_amount(json.key("avg"), row, sum / to_double(all.size()));
    write_amount(json.key("min"), row, least);
    write_amount(json.key("max"), row, most);
}

void write_series(JsonWriter& json, const ArchiveMetric& row, const Series& series) {
    json.key("hostname").value(series.host);
    if (!series.id.empty()) json.key("id").value(series.id);
    json.key("statistics").object([&] { write_statistics(json, row, {&series, 1}); });
    json.key("data").array(series.values, [&](const Figure& value) {
        value.known() ? write_amount(json, row, value.value()) : json.value(Figure{});
    });
}

std::string data_file(const std::vector<Archived>& archived) {
    std::string text;
    JsonWriter json{text};
    const auto write_scope = [&](const Archived& entry, const ArchiveScope& scope) {
        write_unit(json, entry.row);
        json.key("timestep").value(entry.step_s);
        json.key("series").objects(scope.series, [&](const Series& series) { write_series(json, entry.row, series); });
    };
    json.object([&] {
        for (const Archived& entry : archived) {
            json.key(entry.row.name).object([&] {
                for (const ArchiveScope& scope : entry.scopes)
                    json.key(scope.name).object([&] { write_scope(entry, scope); });
            });
        }
    });
    return text + '\n';
}

std::string_view state_of(const Run& run) {
    if (run.running) return "running";
    return run.job.exit_status.value_or(run.complete ? 0 : 1) == 0 ? "completed" : "failed";
}

// PBS puts its server's name after the number.
uint64_t job_number(const std::string& id) {
    const auto number = parse_integer<int64_t>(std::string_view{id}.substr(0, id.find('.')));
    if (number && *number >= 0) return *number;
    throw Error(id.empty() ? "the run has no batch job's id, under which ClusterCockpit files a job"
                           : fmt::format("ClusterCockpit files a job under a number, which '{}' is not", id),
                "give one with --job-id");
}

void write_resources(JsonWriter& json, const Run& run, const std::vector<Node>& nodes) {
    std::map<std::string_view, std::vector<std::string_view>> gpus;
    size_t gpu_count = 0;
    for (const RunDevice& device : run.devices) {
        if (!device.is_gpu() || !device.is_used) continue;
        gpus[device.host()].push_back(device.about.id);
        ++gpu_count;
    }
    json.key("numNodes").value(nodes.size());
    if (gpu_count) json.key("numAcc").value(gpu_count);
    json.key("resources").objects(nodes, [&](const Node& node) {
        json.key("hostname").value(node.host);
        if (gpus.contains(node.host)) json.key("accelerators").array(gpus[node.host]);
    });
}

// ClusterCockpit has no other place for what a reader of its figures must know.
void write_remarks(JsonWriter& json, const Model& model, const std::vector<Archived>& archived) {
    std::vector<std::string_view> estimated;
    for (const Archived& entry : archived) {
        const auto is_estimated = [](const Series& series) {
            return std::ranges::any_of(series.values, &Figure::estimated);
        };
        if (!entry.row.departure.empty() || std::ranges::any_of(entry.scopes.back().series, is_estimated))
            estimated.push_back(entry.row.name);
        if (!entry.row.departure.empty())
            json.key(fmt::format("jobmeterNote.{}", entry.row.name)).value(entry.row.departure);
    }
    std::set<std::string_view> warnings;
    for (const Warning& warning : model.warnings) warnings.insert(warning.kind);
    json.key("jobmeterRun").value(model.run.job.run);
    if (!estimated.empty()) json.key("jobmeterEstimated").value(fmt::to_string(fmt::join(estimated, " ")));
    if (!warnings.empty()) json.key("jobmeterWarnings").value(fmt::to_string(fmt::join(warnings, " ")));
    for (const auto& [key, value] : model.run.job.labels) json.key("jobmeterLabel." + key).value(value);
}

}  // namespace

ArchivedJob archived_job(const Model& model, const std::map<std::string, std::string>& given) {
    const Run& run = model.run;
    const NodeSeries series{model};
    const std::vector<Node> nodes = series.nodes();
    std::map<std::string, std::string> facts = given;
    facts.insert({{"jobId", run.job.batch_id},
                  {"user", run.job.user},
                  {"project", run.job.account},
                  {"cluster", run.job.cluster},
                  {"subCluster", ""},
                  {"shared", std::ranges::all_of(nodes, &Node::is_whole) ? "none" : "multi_user"},
                  {"jobState", std::string{state_of(run)}}});
    if (!run.job.partition.empty()) facts.emplace("partition", run.job.partition);
    const uint64_t number = job_number(facts.extract("jobId").mapped());

    // That of the records, where the series begin. The job's own is earlier if srun had to wait in the queue.
    std::optional<uint64_t> start_ns;
    for (const Record& record : run.records) {
        if (record.start_unix_ns) start_ns = std::min(*record.start_unix_ns, start_ns.value_or(*record.start_unix_ns));
    }
    constexpr uint64_t start_up_ns = 10 * second;
    if (!start_ns || *start_ns < start_unix_ns(run).value_or(0) + start_up_ns) start_ns = start_unix_ns(run);
    if (start_ns < uint64_t{second})
        throw Error("the records do not tell when the job began", "measure the job again with this release");
    const auto duration_s =
        static_cast<uint64_t>(std::clamp(std::round(model.job().inclusive[Quantity::time].value()), 1.0, 0x1p31 - 1));

    const std::vector<Archived> archived = archive_all(model, series, nodes, duration_s);
    ArchivedJob job{.data = data_file(archived)};
    JsonWriter json{job.meta};
    json.object([&] {
        json.key("jobId").value(number);
        for (const auto& [key, value] : facts) json.key(key).value(value);
        json.key("startTime").value(*start_ns / second);
        json.key("duration").value(duration_s);
        write_resources(json, run, nodes);
        json.key("metaData").object([&] { write_remarks(json, model, archived); });
        json.key("statistics").object([&] {
            for (const Archived& entry : archived) {
                if (entry.scopes.front().name == "socket") continue;  // they are of nodes
                json.key(entry.row.name).object([&] {
                    write_unit(json, entry.row);
                    write_statistics(json, entry.row, entry.scopes.front().series);
                });
            }
        });
    });
    job.meta += '\n';
    for (const char* key : {"user", "cluster", "subCluster"}) {
        if (facts[key].empty()) job.empty_keys.emplace_back(key);
    }
    return job;
}

}  // namespace jobmeter::merge
