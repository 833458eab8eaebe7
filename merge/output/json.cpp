#include "merge/model/job_facts.hpp"
#include "merge/model/requests.hpp"
#include "merge/model/usage.hpp"
#include "merge/output/json_writer.hpp"
#include "merge/output/progress.hpp"
#include "merge/output/reports.hpp"

namespace jobmeter::merge {
namespace {

void write_errors(JsonWriter& json, const Model& model, const Sums& sums, const SplitErrors& errors) {
    const std::vector<Figure> by_metric = errors.of(model.metrics, model.run.quantities, sums);
    json.object([&] {
        for (size_t i = 0; i < by_metric.size(); ++i) {
            if (by_metric[i].known()) json.key(model.metrics[i].name).value(by_metric[i]);
        }
    });
}

void write_covered_sockets(JsonWriter& json, const Model& model, const Metric& metric) {
    std::vector<const Record*> covered;
    for (size_t i = 0; i < model.sockets.size(); ++i) {
        if (metric.of(model.sockets[i]).known()) covered.push_back(&model.run.first_record(model.run.sockets[i]));
    }
    json.key("sockets").array(covered, [&](const Record* record) {
        json.object([&] {
            json.key("host").value(record->host);
            json.key("socket").value(record->socket);
        });
    });
}

void write_figures(JsonWriter& json, const Model& model, const Region& region) {
    write_metrics(json.line(4), model, "metrics", "estimated", region.inclusive);
    if (&region != &model.job())
        write_errors(json.line(4).key("error"), model, region.inclusive, region.inclusive_errors);
    write_metrics(json.line(4), model, "exclusive", "exclusive_estimated", region.exclusive);
    write_errors(json.line(4).key("exclusive_error"), model, region.exclusive, region.exclusive_errors);
    if (region.partial.empty()) return;
    json.line(4).key("partial").object([&] {
        for (const Partial& partial : region.partial) {
            json.key(partial.metric->name).object([&] {
                json.key("sum").value(partial.sum);
                if (partial.of_ranks) {
                    json.key("ranks").value(partial.parts);
                } else if (&region == &model.job() && !is_of_devices(partial.metric->quantity)) {
                    write_covered_sockets(json, model, *partial.metric);
                }
            });
        }
    });
}

void write_job(JsonWriter& json, const Model& model) {
    const Run& run = model.run;
    const auto if_known = [](const std::string& text) { return text.empty() ? std::nullopt : std::optional{text}; };
    json.key("command").array(run.job.command);
    json.key("started").value(started_text(run));
    json.key("user").value(if_known(run.job.user));
    json.key("batch_id").value(if_known(run.job.batch_id));
    json.key("account").value(if_known(run.job.account));
    json.key("labels").object([&] {
        for (const auto& label : run.job.labels) json.key(label.first).value(label.second);
    });
    json.key("ranks").value(run.ranks.size());
    json.key("nodes").value(model.nodes);
    json.key("exit_status").value(run.job.exit_status);
    json.key("complete").value(run.complete && !run.running);
    write_progress(json, model);
    json.key("unmeasured_node_s").value(run.unmeasured_node_s);
    if (!model.devices.plan.scope.empty()) json.key("energy_scope").value(model.devices.plan.scope);
    json.key("worlds").array(run.worlds, [&](const World& world) {
        json.object([&] {
            json.key("id").value(world.id);
            json.key("size").value(world.size);
            json.key("launcher").value(world.launcher);
        });
    });
    write_figures(json, model, model.job());
    if (!model.all_mpi) return;
    json.line(4).key("mpi").object([&] {
        json.key("calls").value(model.all_mpi->calls);
        write_metrics(json, model, "metrics", "estimated", model.all_mpi->sums);
    });
}

void write_step(JsonWriter& json, const Model& model, size_t index) {
    const Step& step = model.run.steps[index];
    const StepFigures& figures = model.steps[index];
    json.key("kind").value(model.run.is_launch(step) ? "launch" : "script");
    json.key("start_s").value(step.start_s);
    json.key("ranks").value(figures.ranks);
    if (step.world) json.key("world").value(*step.world);
    if (const auto* command = model.run.command_of(step)) json.key("command").array(*command);
    if (model.run.is_launch(step)) json.key("exit_status").value(figures.exit_status);
    write_metrics(json.line(4), model, "metrics", "estimated", figures.sums);
}

void write_region(JsonWriter& json, const Model& model, size_t index) {
    const Region& region = model.regions[index];
    json.key("path").array(model.path(index));
    json.key("kind").value(kind_of(model.tree.regions[index]));
    if (const auto& library = model.tree.regions[index].library)
        json.key("library").value(library->empty() ? std::nullopt : library);
    json.key("calls").value(region.calls);
    json.key("ranks").value(region.ranks);
    json.key("threads").value(region.threads());
    json.key("time_share").value(region.inclusive[Quantity::time_share]);
    if (const auto callers = model.callers.find(index); callers != model.callers.end()) {
        json.key("callers").objects(callers->second, [&](const CallerShare& caller) {
            json.key("function").value(caller.function);
            json.key("library").value(caller.library);
            json.key("share").value(caller.share);
        });
    }
    write_figures(json, model, region);
}

void write_library(JsonWriter& json, const Model& model, const Library& library) {
    json.key("library").value(library.name.empty() ? std::nullopt : std::optional{library.name});
    write_metrics(json, model, "metrics", "estimated", library.sums);
}

void write_socket(JsonWriter& json, const Model& model, size_t index) {
    const RunSocket& socket = model.run.sockets[index];
    const Record& record = model.run.first_record(socket);
    json.key("host").value(record.host);
    json.key("socket").value(record.socket);
    json.key("ranks").array(socket.members, [&](RankId member) { json.value(member.rank); });
    if (model.run.worlds.size() > 1) {
        json.key("worlds").array(socket.members, [&](RankId member) { json.value(member.world); });
    }
    json.key("processor").value(record.machine.processor);
    json.key("model").value(record.machine.model);
    json.key("kernel").value(record.machine.kernel);
    json.key("cpus").value(record.machine.cpus);
    json.key("job_cpus").value(record.machine.job_cpus);
    for (const Control& control : controls) {
        for (const char* key : keys_of(control)) json.key(key).value(record.machine.setting(key));
        for (const char* key : keys_of(control)) json.key(requested(key)).value(record.machine.setting(requested(key)));
        if (!record.machine.setting(requested(control.max_key))) continue;
        json.key(std::string("achieved_") + control.metric).value(achieved_by(control, model, index));
    }
    json.key("routes").object([&] {
        for (const Quantity quantity : model.run.quantities.counters) {
            const Counter* counter = record.counter(counter_name(model.run.quantities, quantity));
            if (counter) json.key(counter_name(model.run.quantities, quantity)).value(counter->route);
        }
    });
    write_metrics(json.line(4), model, "metrics", "estimated", model.sockets[index]);
    if (mesh_of(model.run, socket)) write_mesh(json.line(4).key("mesh"), model, index);
}

void write_rank(JsonWriter& json, const Model& model, size_t index) {
    const RunRank& entry = model.run.ranks[index];
    const Rank& rank = *entry.rank;
    const Record& record = model.run.records[entry.record];
    json.key("rank").value(rank.id.rank);
    json.key("world").value(rank.id.world);
    json.key("host").value(record.host);
    json.key("sockets").array(entry.sockets);
    json.key("exit_status").value(rank.exit_status);
    if (rank.usage) {
        json.key("cpus").array(cpus_of(rank), [&](int cpu) { json.value(static_cast<unsigned>(cpu)); });
        json.key("threads").value(threads_of(rank));
    }
    if (!rank.core.empty()) json.key("counts_kernel").value(!record.core_plans[*rank.core_plan].exclude_kernel);
    write_metrics(json, model, "metrics", "estimated", model.rank_figures.whole_run(entry.record, rank).sums);
}

void write_node_value(JsonWriter& json, const NodeValue& node) {
    json.object([&] {
        json.key("host").value(node.host);
        json.key("value").value(node.value);
    });
}

void write_spread(JsonWriter& json, const Spread& spread) {
    json.key("metric").value(spread.metric->name);
    json.key("nodes").value(spread.nodes);
    write_node_value(json.key("min"), spread.min);
    json.key("median").value(spread.median);
    write_node_value(json.key("max"), spread.max);
    json.key("outliers").array(spread.outliers, [&](const NodeValue& node) { write_node_value(json, node); });
}

void write_unavailable(JsonWriter& json, const std::pair<const Unavailable::Key, Unavailable::Extent>& entry) {
    constexpr std::string_view scopes[] = {"run", "regions", "details"};
    json.key("metric").value(entry.first.metric->name);
    json.key("scope").value(scopes[static_cast<size_t>(entry.second.scope)]);
    json.key("hosts").array(entry.second.hosts);
    json.key("reason").value(entry.first.reason);
    json.key("remedy").value(entry.first.remedy);
}

void write_finding(JsonWriter& json, const Model& model, const Finding& finding) {
    json.key("path").array(model.path(finding.region));
    json.key("figures").value(finding.with_nested ? "metrics" : "exclusive");
    json.key("verdict").value(finding.verdict);
    json.key("time_share").value(finding.time_share);
    json.key("evidence").value(finding.evidence);
    json.key("advice").value(finding.advice);
}

void write_failure(JsonWriter& json, const Model& model, const Failure& failure) {
    constexpr std::string_view orders[] = {"first", "among_first", "later", "outlived"};
    json.key("world").value(model.run.ranks[failure.deaths.front().rank].rank->id.world);
    json.key("order").value(orders[static_cast<size_t>(failure.order)]);
    json.key("exit_status").value(failure.exit_status);
    json.key("signal").value(failure.signal ? std::optional{signal_name(failure.signal)} : std::nullopt);
    json.key("message").value(failure.message);
    json.key("ranks").objects(failure.deaths, [&](const Death& death) {
        const RunRank& entry = model.run.ranks[death.rank];
        json.key("rank").value(entry.rank->id.rank);
        json.key("host").value(model.run.records[entry.record].host);
        json.key("at_s").value(death.at_s);
        json.key("path").array(model.path(death.region));
    });
}

void write_warning(JsonWriter& json, const Warning& warning) {
    json.key("kind").value(warning.kind);
    json.key("message").value(warning.message);
    json.key("hosts").array(warning.hosts);
}

void write_definition(JsonWriter& json, const Metric& metric) {
    json.key("metric").value(metric.name);
    json.key("unit").value(metric.unit);
    json.key("kind").value(name_of(metric.kind));
    json.key("formula").value(metric.formula);
}

// Everything but the long lists.
std::string report_head(const Model& model) {
    std::string text = "{";
    JsonWriter json{text};
    const auto list = [&](std::string_view key, const auto& items, auto write) {
        json.line(1).key(key).array(items, [&](const auto& item) { json.line(2).object([&] { write(json, item); }); });
    };
    json.key("format").value("jobmeter-report");
    json.key("version").value(1);
    json.key("tool_version").value(JOBMETER_VERSION);
    json.key("run").value(model.run.job.run);
    json.line(1).key("job").object([&] { write_job(json, model); });
    json.line(1).key("overhead").object([&] {
        json.key("agent_cpu_s").value(model.overhead.agent_cpu_s);
        json.key("agent_share").value(model.overhead.agent_share);
        json.key("marker_s").value(model.overhead.marker_s);
        json.key("marker_share").value(model.overhead.marker_share);
    });
    if (!model.failures.empty())
        list("failures", model.failures, [&](JsonWriter&, const Failure& one) { write_failure(json, model, one); });
    list("findings", model.findings, [&](JsonWriter&, const Finding& finding) { write_finding(json, model, finding); });
    json.line(1).key("caveats").array(caveats(model));
    list("unavailable", model.unavailable.entries(), write_unavailable);
    list("warnings", model.warnings, write_warning);
    list("spread", model.spreads, write_spread);
    if (!model.libraries.empty())
        list("libraries", model.libraries, [&](JsonWriter&, const Library& one) { write_library(json, model, one); });
    list("definitions", model.metrics, write_definition);
    return text;
}

template <class File>
void write_report(const Model& model, File& file, Workers& workers) {
    const auto stream = [&](std::string_view key, size_t first, size_t end, auto write) {
        file.write(fmt::format(",\n \"{}\": [", key));
        write_each(file, workers, "writing report.json", end - first, 256, [&](std::string& text, size_t i) {
            text += i ? ",\n  " : "\n  ";
            JsonWriter json{text};
            json.object([&] { write(json, model, first + i); });
        });
        file.write("]");
    };
    file.write(report_head(model));
    stream("steps", 0, model.steps.size(), write_step);
    stream("regions", 1, model.regions.size(), write_region);
    stream("sockets", 0, model.sockets.size(), write_socket);
    stream("devices", 0, model.run.devices.size(), write_device);
    stream("ranks", 0, model.run.ranks.size(), write_rank);
    file.write("}\n");
}

}  // namespace

void write_metrics(JsonWriter& json, const Model& model, std::string_view key, std::string_view estimated_key,
                   const Sums& sums) {
    std::vector<std::string_view> estimated;
    json.key(key).object([&] {
        for (const Metric& metric : model.metrics) {
            const Figure figure = metric.of(sums);
            if (figure.exists()) json.key(metric.name).value(figure);
            if (figure.estimated()) estimated.push_back(metric.name);
        }
    });
    json.key(estimated_key).array(estimated);
}

void write_mesh(JsonWriter& json, const Model& model, size_t socket) {
    const Mesh& mesh = *mesh_of(model.run, model.run.sockets[socket]);
    const Mirrored mirrored = model.mirrored[socket];
    const auto write_layout = [&](const DieLayout& layout) {
        json.key("rows").value(layout.rows);
        json.key("columns").value(layout.columns);
        json.key("memory_controllers").array(layout.memory_controllers, [&](Tile tile) {
            json.array(std::array{tile.row, tile.column});
        });
    };
    const auto write_why = [&](const Absent& why) {
        json.key("reason").value(why.reason);
        json.key("remedy").value(why.remedy);
    };
    const auto write_cha = [&](const ChaTraffic& traffic) {
        json.key("cha").value(traffic.cha->number);
        json.key("row").value(traffic.cha->row);
        json.key("column").value(traffic.cha->column);
        for (size_t way = 0; way < mesh_directions.size(); ++way) {
            json.key(fmt::format("{}_bytes", kind_of(mesh_directions[way]).name)).value(traffic.bytes[way]);
        }
    };
    json.object([&] {
        json.key("capid6").value(mesh.capid6);
        json.key("layout").object_or_null(mesh.layout, write_layout);
        json.key("why_no_layout").object_or_null(mesh.why_no_layout, write_why);
        json.key("mirrored_columns");
        mirrored == Mirrored::unknown ? json.value(Figure{}) : json.value(mirrored == Mirrored::odd ? "odd" : "even");
        json.key("chas").objects(cha_traffic(model.run, model.run.sockets[socket], mirrored, model.sockets[socket]),
                                 write_cha);
    });
}

void write_report_json(const Model& model, StagedFile& file, Workers& workers) { write_report(model, file, workers); }

std::string report_json(const Model& model, Workers& workers) {
    struct Text {
        void write(std::string_view part) { all += part; }
        std::string all;
    } text;
    write_report(model, text, workers);
    return std::move(text.all);
}

}  // namespace jobmeter::merge
