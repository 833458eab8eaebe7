#include <set>

#include "merge/base/wording.hpp"
#include "merge/model/device_remarks.hpp"
#include "merge/model/job_facts.hpp"
#include "merge/model/usage.hpp"
#include "merge/output/page_data.hpp"
#include "merge/output/region_table.hpp"
#include "page_source.hpp"

namespace jobmeter::merge {
namespace {

// With these the page stays under 5 MB even if every byte of every region's name has to be escaped.
constexpr size_t most_page_regions = 1000, most_page_messages = 40, most_page_dies = 8;
constexpr size_t longest_page_name = 160, longest_page_host = 48, longest_page_message = 600;

void write_page_job(JsonWriter& json, const Model& model) {
    const Run& run = model.run;
    std::set<std::string> processors;
    for (const Record& record : run.records) processors.insert(clipped(record.machine.processor, longest_page_name));
    processors.erase("");
    json.key("version").value(JOBMETER_VERSION);
    json.key("command").value(clipped(fmt::to_string(fmt::join(run.job.command, " ")), longest_page_message));
    json.key("started").value(started_text(run));
    json.key("user").value(clipped(run.job.user, longest_page_name));
    json.key("batchId").value(clipped(run.job.batch_id, longest_page_name));
    json.key("account").value(clipped(run.job.account, longest_page_name));
    json.key("labels").array(run.job.labels, [&](const auto& label) {
        json.value(clipped(label.first + '=' + label.second, longest_page_name));
    });
    json.key("ranks").value(run.ranks.size());
    json.key("nodes").value(model.nodes);
    json.key("worlds").value(run.worlds.size());
    json.key("sockets").value(run.sockets.size());
    json.key("processors").value(listed(processors, 3));
    json.key("gpus").value(device_count(model));
    json.key("energyScope").value(devices_count(model) ? model.devices.plan.scope : "");
    json.key("exitStatus").value(run.job.exit_status);
    json.key("complete").value(run.complete);
    json.key("running").value(run.running);
    json.key("requests").objects(controls, [&](const Control& control) {
        json.key("subject").value(control.subject);
        json.key("phrases").array(control_phrases(model, control));
    });
    json.key("agentShare").value(model.overhead.agent_share);
    json.key("markerShare").value(model.overhead.marker_share);
    write_page_figure(json.key("mpiShare"), model.job().inclusive[Quantity::mpi_share]);
    json.key("placement").value(placement_phrase(run));
    json.key("regionCount").value(model.regions.size() - 1);
}

// Null if it was measured.
void write_lack_of_energy(JsonWriter& json, const Model& model) {
    const Figure& energy = model.job().inclusive[leading_energy(model)];
    if (energy.known()) return json.value(Figure{});
    json.value(clipped(energy.why_absent() ? energy.why_absent()->reason : "no meter was found", longest_page_message));
}

// The host of the rank that these two figures name, where there is more than one.
std::string host_of_rank(const Model& model, const Figure& world, const Figure& rank) {
    if (model.nodes < 2 || !rank.known()) return "";
    const RankId id{static_cast<unsigned>(world.count()), static_cast<unsigned>(rank.count())};
    const auto found =
        std::ranges::equal_range(model.run.ranks, id, {}, [](const RunRank& one) { return one.rank->id; });
    return found.size() == 1 ? page_host_name(model.run.records[found.front().record].host) : "";
}

void write_page_metrics(JsonWriter& json, const Model& model) {
    json.key("metrics").objects(model.metrics, [&](const Metric& metric) {
        json.key("name").value(metric.name);
        json.key("unit").value(metric.display.scale == Display::percent ? "%" : metric.spoken_unit());
        json.key("kind").value(name_of(metric.kind));
        json.key("formula").value(metric.formula);
        json.key("isEvent").value(!find_metric(built_in_metrics(), metric.name));
    });
    using namespace view;
    constexpr std::pair<const char*, View> lists[] = {{"tiles", page_tile},
                                                      {"tileDetails", tile_detail},
                                                      {"columns", page_table},
                                                      {"extraColumns", page_extra},
                                                      {"lines", over_time}};
    for (const auto& [key, list] : lists) {
        json.line(0).key(key).objects(shown_for(model, list), [&](const Shown& shown) {
            json.key("metric").value(shown.metric->name);
            json.key("label").value(shown.label);
            json.key("phrase").value(shown.phrase);
            json.key("asShare").value((shown.views & as_share) != 0);
            json.key("sorts").value(shown.metric->quantity == leading_energy(model) &&
                                    shown.metric->kind == MetricKind::sum);
            json.key("ifPositive").value((shown.views & if_positive) != 0);
        });
    }
}

void write_page_regions(JsonWriter& json, const Model& model, const PageRegions& regions) {
    const auto write_all = [&](std::string_view key, const Sums& sums) {
        json.key(key).array(model.metrics, [&](const Metric& metric) {
            const Figure figure = metric.of(sums);
            metric.kind == MetricKind::index ? json.value(figure) : write_page_figure(json, figure);
        });
    };
    const auto write_errors = [&](std::string_view key, const Sums& sums, const SplitErrors& errors) {
        const std::vector<Figure> by_metric = errors.of(model.metrics, model.run.quantities, sums);
        json.key(key).object([&] {
            for (size_t k = 0; k < by_metric.size(); ++k) {
                if (by_metric[k].known())
                    json.key(std::to_string(k)).number(fmt::format("{:.2g}", by_metric[k].value()));
            }
        });
    };
    const auto write_hosts = [&](std::string_view key, const Sums& sums) {
        json.key(key).object([&] {
            json.key("time_min_rank")
                .value(host_of_rank(model, sums[Quantity::time_min_world], sums[Quantity::time_min_rank]));
            json.key("time_max_rank")
                .value(host_of_rank(model, sums[Quantity::time_max_world], sums[Quantity::time_max_rank]));
        });
    };
    json.key("allMpi").object_or_null(model.all_mpi, [&](const AllMpi& all) {
        json.key("calls").value(all.calls);
        write_all("figures", all.sums);
        write_hosts("hosts", all.sums);
    });
    json.key("regions").objects(regions.shown, [&](size_t i) {
        const Region& region = model.regions[i];
        json.line(0).key("name").value(clipped(model.tree.regions[i].name, longest_page_name));
        json.key("parent").value(regions.index_of[model.tree.regions[i].parent]);
        json.key("calls").value(i ? region.calls : Figure{});
        json.key("ranks").value(region.ranks);
        json.key("threads").value(region.threads());
        json.key("callers").value(callers_phrase(model, i));
        write_all("inclusive", region.inclusive);
        write_all("exclusive", region.exclusive);
        write_errors("inclusiveErrors", region.inclusive, region.inclusive_errors);
        write_errors("exclusiveErrors", region.exclusive, region.exclusive_errors);
        write_hosts("inclusiveHosts", region.inclusive);
        write_hosts("exclusiveHosts", region.exclusive);
    });
}

void write_page_messages(JsonWriter& json, const Model& model, const PageRegions& regions) {
    const auto text = [&](std::string_view key, std::string_view bytes) {
        json.key(key).value(clipped(bytes, longest_page_message));
    };
    const auto first_of = [](const auto& all) {
        return std::span{all}.first(std::min(all.size(), most_page_messages));
    };
    std::vector<Finding> findings = model.findings;
    std::erase_if(findings,
                  [&](const Finding& one) { return regions.shown[regions.index_of[one.region]] != one.region; });
    json.key("findings").objects(first_of(findings), [&](const Finding& finding) {
        json.key("region").value(regions.index_of[finding.region]);
        json.key("withNested").value(finding.with_nested);
        json.key("verdict").value(finding.verdict);
        json.key("timeShare").value(finding.time_share);
        text("evidence", finding.evidence);
        text("advice", finding.advice);
    });
    json.key("failureCount").value(model.failures.size());
    json.key("failures").objects(first_of(model.failures), [&](const Failure& failure) {
        json.key("isCause").value(failure.order < Failure::Order::later);
        json.key("at").value(failure.deaths.front().at_s);
        json.key("ranks").value(failure.deaths.size());
        json.key("rank").value(model.run.ranks[failure.deaths.front().rank].rank->id.rank);
        text("message", failure.message);
    });
    write_lack_of_energy(json.key("lackOfEnergy"), model);
    json.key("caveats").array(caveats(model));
    const std::vector<MissingTopics> causes = missing_topics(model, Scope::details);
    json.key("missingCount").value(causes.size());
    json.key("missing").objects(first_of(causes), [&](const MissingTopics& cause) {
        text("what", listed(cause.topics, cause.topics.size()) +
                         (cause.extent->scope == Scope::regions ? " in some regions" : ""));
        text("hosts", cause.extent->hosts.size() < model.nodes ? listed(cause.extent->hosts) : "");
        json.key("minor").value(cause.extent->scope == Scope::details);
        text("reason", cause.key->reason);
        text("remedy", cause.key->remedy);
    });
    json.key("warningCount").value(model.warnings.size());
    json.key("warnings").array(first_of(model.warnings), [&](const Warning& warning) {
        json.value(clipped(warning.message, longest_page_message));
    });
}

// The page has room for fuller headings than the terminal, and finds them by the metrics of the columns.
void write_page_table(JsonWriter& json, const std::string& of, const StepTable& table,
                      const std::vector<Shown>& metrics = {}) {
    json.key(of + "Columns").objects(table.columns, [&](const TableColumn& column) {
        json.key("heading").value(column.heading);
        if (const auto shown = std::ranges::find(metrics, column.heading, &Shown::label); shown != metrics.end())
            json.key("metric").value(shown->metric->name);
        json.key("cells").array(column.cells);
    });
    json.key(of + "Note").value(table.note);
}

void write_page_dies(JsonWriter& json, const Model& model) {
    std::vector<size_t> sockets;
    for (size_t i = 0; i < model.sockets.size(); ++i) {
        if (mesh_of(model.run, model.run.sockets[i])) sockets.push_back(i);
    }
    json.key("dieCount").value(sockets.size());
    sockets.resize(std::min(sockets.size(), most_page_dies));
    json.key("dies").objects(sockets, [&](size_t socket) {
        json.line(0).key("name").value(page_socket_name(model, socket));
        json.key("estimated").value(model.sockets[socket][mesh_directions[0]].estimated());
        write_mesh(json.key("mesh"), model, socket);
    });
}

}  // namespace

PageRegions::PageRegions(const Model& model) {
    const std::vector<bool> largest = largest_regions(model, most_page_regions, Quantity::time);
    for (size_t i = 0; i < largest.size(); ++i) {
        index_of.push_back(largest[i] ? shown.size() : index_of[model.tree.regions[i].parent]);
        if (largest[i]) shown.push_back(i);
    }
}

void write_page_figure(JsonWriter& json, const Figure& figure) {
    if (!figure.known()) return json.value(figure);
    const std::string digits = fmt::format("{:.6g}", figure.value());
    json.number(figure.estimated() ? '[' + digits + ']' : digits);
}

std::string clipped(std::string_view bytes, size_t most) {
    if (bytes.size() <= most) return std::string{bytes};
    const auto inside_a_character = [&](size_t at) { return (bytes[at] & 0xc0) == 0x80; };
    size_t head = most * 2 / 3, tail = bytes.size() - most / 3;
    while (head > 0 && inside_a_character(head)) --head;
    while (tail < bytes.size() && inside_a_character(tail)) ++tail;
    return fmt::format("{}...{}", bytes.substr(0, head), bytes.substr(tail));
}

std::string page_host_name(std::string_view host) { return clipped(host, longest_page_host); }

std::string page_socket_name(const Model& model, size_t socket) {
    const Record& record = model.run.first_record(model.run.sockets[socket]);
    return socket_name(page_host_name(record.host), record.socket);
}

void write_report_html(const Model& model, StagedFile& file, Workers& workers) {
    const PageRegions regions{model};
    std::string data;
    JsonWriter json{data};
    json.object([&] {
        write_page_job(json, model);
        write_page_metrics(json.line(0), model);
        write_page_regions(json.line(0), model, regions);
        write_page_messages(json.line(0), model, regions);
        write_page_table(json.line(0), "step", step_table(model), shown_in(model.metrics, view::over_nodes));
        write_page_table(json.line(0), "device", device_table(model));
        write_page_dies(json.line(0), model);
        write_page_roofs(json.line(0).key("roofs"), model);
        std::vector<std::string> named_hosts = write_heat_maps(json, model, regions, workers);
        if (!model.failures.empty()) {
            const RunRank& first = model.run.ranks[model.failures.front().deaths.front().rank];
            named_hosts.insert(named_hosts.begin(), model.run.records[first.record].host);
        }
        write_page_timeline(json.line(0).key("timeline"), model, regions, named_hosts);
    });
    // Inside a script element only "<" can start anything, and JSON has it only in strings.
    std::string inert;
    for (const char byte : data) byte == '<' ? inert += "\\u003c" : inert += byte;
    file.write(page_before_data);
    file.write(inert);
    file.write(page_after_data);
}

}  // namespace jobmeter::merge
