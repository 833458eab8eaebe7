#include "merge/study/saved_report.hpp"

#include <ctime>

#include "common/os/error.hpp"
#include "common/record/field.hpp"
#include "merge/base/metrics.hpp"
#include "merge/input/folders.hpp"

namespace jobmeter::merge::study {
namespace {

using record::Field, record::JsonValue;

constexpr size_t max_report_bytes = size_t{2} << 30;
// The ranks are most of a larger report, and tell a study only their number of threads.
constexpr size_t most_bytes_with_ranks = 16 << 20;
const Absent null_in_report{"the report does not have it", "see the report's `unavailable`"};

Figure read_figure(const Field& field) {
    if (field.json().kind == JsonValue::null) return Figure::missing(null_in_report);
    return field.json().kind == JsonValue::whole ? Figure::whole(field.count()) : Figure::real(field.amount());
}

NamedFigures read_figures(const Field& owner, std::string_view key, std::string_view estimated_key) {
    const std::vector<std::string> estimated = owner[estimated_key].list(&Field::plain_text);
    NamedFigures figures;
    owner[key].each_member([&](const std::string& name, const Field& value) {
        if (percent_encode(name, "\"\\") != name) owner[key].refuse("keyed by the names of metrics");
        figures[name] = read_figure(value).estimated_if(std::ranges::count(estimated, name) > 0);
    });
    return figures;
}

unsigned threads_in(const Field& owner) { return owner.optional("threads", &Field::number).value_or(0); }

void read_job(const Field& job, RunFacts& run) {
    run.command = job["command"].list(&Field::plain_text);
    run.ranks = job["ranks"].number();
    run.nodes = job["nodes"].number();
    run.complete = job["complete"].flag() && !job.optional("running", &Field::flag).value_or(false);
    run.exit_status = job.optional("exit_status", &Field::status);
    run.energy_scope = job.optional("energy_scope", &Field::plain_text).value_or("");
    if (const auto started = job.find("started")) {
        tm utc{};
        if (!strptime(started->plain_text().c_str(), "%Y-%m-%dT%H:%M:%SZ", &utc)) started->refuse("a time in UTC");
        run.started_s = timegm(&utc);
    }
    if (const auto labels = job.find("labels")) {
        labels->each_member([&](const std::string& key, const Field& value) {
            if (!record::is_label_key(key)) labels->refuse("keyed by the names of labels");
            run.labels[key] = value.plain_text();
        });
    }
}

void read_socket(const Field& socket, RunFacts& run) {
    ++run.sockets;
    run.hosts.insert(socket["host"].plain_text());
    run.processors.insert(socket["processor"].plain_text());
    for (const Control& control : controls) {
        const auto low = socket.optional(requested(control.min_key), &Field::amount),
                   high = socket.optional(requested(control.max_key), &Field::amount);
        run.requests[row_of(control)].insert(high ? Limits{{low.value_or(*high), *high}} : std::nullopt);
    }
}

void read_device(const Field& device, RunFacts& run) {
    if (!device["counted"].flag()) return;
    run.has_devices = true;
    run.metered_nodes += device["kind"].plain_text() == record::node_kind;
}

}  // namespace

SavedReport parse_report(std::string_view text) {
    const bool has_ranks = text.size() <= most_bytes_with_ranks;
    const record::Document document{text, has_ranks ? "" : "ranks"};
    const Field root{document};
    root.check_format("jobmeter-report", 1);
    const Field job = root["job"];
    SavedReport report;
    report.id = root["run"].plain_text();
    read_job(job, report);
    report.job = read_figures(job, "metrics", "estimated");
    if (!report.job.contains("time_s")) throw Damage("lacks job.metrics.time_s");
    report.unmarked = read_figures(job, "exclusive", "exclusive_estimated");
    root["regions"].each([&](const Field& region) {
        NamedFigures figures = read_figures(region, "metrics", "estimated");
        if (const auto calls = region.find("calls")) figures["calls"] = read_figure(*calls);
        if (region["path"].size() == 0) region["path"].refuse("a list of one name or more");
        report.regions.emplace(region["path"].list(&Field::plain_text), std::move(figures));
        report.region_threads = std::max(report.region_threads, threads_in(region));
    });
    root["definitions"].each([&](const Field& definition) {
        const std::string name = definition["metric"].plain_text();
        if (!find_metric(built_in_metrics(), name)) report.other_units[name] = definition["unit"].plain_text();
    });
    root["warnings"].each([&](const Field& warning) { report.warnings.insert(warning["kind"].plain_text()); });
    root["sockets"].each([&](const Field& socket) { read_socket(socket, report); });
    if (const auto devices = root.find("devices"))
        devices->each([&](const Field& device) { read_device(device, report); });
    if (has_ranks)
        root["ranks"].each([&](const Field& rank) { report.threads = std::max(report.threads, threads_in(rank)); });
    return report;
}

SavedReport read_saved_report(const std::filesystem::path& place) {
    std::error_code unreadable;  // reading it then names the cause
    const std::filesystem::path file = std::filesystem::is_directory(place, unreadable) ? place / "report.json" : place;
    try {
        SavedReport report = parse_report(read_text(file, max_report_bytes));
        report.file = file;
        return report;
    } catch (const Damage& damage) {
        throw Error(for_terminal(fmt::format("{} {}", file.string(), damage.what())),
                    "name a run folder or its report.json; `jobmeter merge FOLDER` writes that anew from the records");
    }
}

}  // namespace jobmeter::merge::study
