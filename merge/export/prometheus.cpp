#include "merge/export/prometheus.hpp"

#include "common/os/text.hpp"
#include "merge/model/device_sums.hpp"
#include "merge/model/job_facts.hpp"
#include "merge/model/recent.hpp"
#include "merge/output/reports.hpp"

namespace jobmeter::merge {
namespace {

constexpr std::pair<std::string_view, std::string_view> spelt_units[] = {
    {"_per_s", "_per_second"}, {"_s", "_seconds"}, {"_j", "_joules"}, {"_w", "_watts"}, {"_hz", "_hertz"}};

std::string prometheus_name(const Metric& metric) {
    // A user's name could break any of the rules for names, so it becomes a label.
    if (is_event(metric.quantity)) return "events";
    for (const auto& [brief, spelt] : spelt_units) {
        if (metric.name.ends_with(brief))
            return fmt::format("{}{}", metric.name.substr(0, metric.name.size() - brief.size()), spelt);
    }
    return fmt::format("{}{}", metric.name, metric.kind == MetricKind::share ? "_ratio" : "");
}

// With a comma before it. To Prometheus, an empty value is no label.
std::string label(std::string_view name, std::string_view bytes) {
    if (bytes.empty()) return {};
    std::string text = fmt::format(",{}=\"", name);
    for (size_t from = 0, end = 0; end != std::string_view::npos; from = end + 1) {
        end = bytes.find('\n', from);
        for (const char character : for_terminal(bytes.substr(from, end - from))) {
            if (character == '\\' || character == '"') text += '\\';
            text += character;
        }
        text += end == std::string_view::npos ? "\"" : "\\n";
    }
    return text;
}

// The format wants each family's samples together.
class Exposition {
public:
    explicit Exposition(const JobFile& job) : of_job_(label("run", job.run) + label("batch_id", job.batch_id)) {}

    // A figure that is not known has no sample. A name that ends in _total is a counter's.
    void add(const std::string& name, std::string_view help, std::string_view labels, const Figure& figure) {
        if (!figure.known()) return;
        std::string& text = families_[name];
        if (text.empty()) {
            text = fmt::format("# HELP jobmeter_{0} {1}\n# TYPE jobmeter_{0} {2}\n", name, help,
                               name.ends_with("_total") ? "counter" : "gauge");
        }
        const std::string all = fmt::format("{}{}", of_job_, labels);
        text += fmt::format("jobmeter_{}{{{}}} ", name, std::string_view{all}.substr(all.empty() ? 0 : 1));
        append_number(text, figure);
        text += '\n';
    }

    struct Owner {
        std::string_view prefix, words, suffix;
    };
    // That a figure is estimated is a sample of its own, since another label would start another series.
    void add(const Owner& owner, const Metric& metric, const std::string& labels, const Figure& figure) {
        const bool is_own = is_event(metric.quantity);
        add(fmt::format("{}{}{}", owner.prefix, prometheus_name(metric), owner.suffix),
            fmt::format("{} of {}.", is_own ? "The events" : metric.name, owner.words),
            is_own ? labels + label("event", metric.name) : labels, figure);
        if (!figure.estimated()) return;
        add(fmt::format("{}estimated", owner.prefix), fmt::format("This metric of {} is an estimate.", owner.words),
            labels + label("metric", metric.name), Figure::whole(1));
    }

    std::string text() const {
        std::string all;
        for (const auto& [name, family] : families_) all += family;
        return all;
    }

private:
    std::string of_job_;
    std::map<std::string, std::string> families_;
};

void expose_state(Exposition& out, const Model& model) {
    const Run& run = model.run;
    const auto seconds = [](std::optional<uint64_t> ns) { return ns ? Figure::real(to_seconds(*ns)) : Figure{}; };
    out.add("job_info", "Whose job it is.",
            label("user", run.job.user) + label("account", run.job.account) + label("cluster", run.job.cluster) +
                label("partition", run.job.partition),
            Figure::whole(1));
    for (const auto& [key, value] : run.job.labels)
        out.add("job_label", "A label of the user's.", label("name", key) + label("value", value), Figure::whole(1));
    out.add("job_running", "1 while the job runs.", "", Figure::whole(run.running));
    out.add("job_incomplete", "1 if a rank or a socket is not accounted for.", "", Figure::whole(!run.complete));
    out.add("job_exit_status", "The job's exit status.", "",
            run.job.exit_status ? Figure::whole(*run.job.exit_status) : Figure{});
    out.add("job_ranks", "The ranks of all launches so far.", "", Figure::whole(run.ranks.size()));
    out.add("job_nodes", "The nodes that were measured.", "", Figure::whole(model.nodes));
    out.add("job_start_timestamp_seconds", "When the job began.", "", seconds(start_unix_ns(run)));
    out.add("job_saved_timestamp_seconds", "When a running job last saved.", "", seconds(run.progress.saved_unix_ns));
    std::map<std::string_view, size_t> warnings;
    for (const Warning& warning : model.warnings) ++warnings[warning.kind];
    for (const auto& [kind, count] : warnings)
        out.add("job_warnings", "The report's warnings.", label("kind", kind), Figure::whole(count));
}

// Only what the hardware itself has counted is sure never to fall: a fit may move energy from one region to another.
void expose_counters(Exposition& out, const Model& model) {
    const Run& run = model.run;
    constexpr Exposition::Owner hardware{"", "a socket or a device", "_total"};
    for (const Metric& metric : model.metrics) {
        if (metric.kind != MetricKind::sum || metric.derive) continue;
        // Left and right may yet change places.
        const bool is_of_sockets = std::ranges::count(run.quantities.counters, metric.quantity) > 0 &&
                                   std::ranges::count(sideways_counters, metric.quantity) == 0;
        for (size_t i = 0; is_of_sockets && i < run.sockets.size(); ++i) {
            const Record& record = run.first_record(run.sockets[i]);
            out.add(hardware, metric, label("host", record.host) + label("socket", std::to_string(record.socket)),
                    metric.of(model.sockets[i]));
        }
        for (size_t i = 0; is_of_devices(metric.quantity) && i < run.devices.size(); ++i) {
            const RunDevice& device = run.devices[i];
            const Figure believed = metric.of(model.devices.sums[i]);
            if (!model.devices.plan.is_counted[i] || !believed.known()) continue;
            // The report's figure fills in the time after a device's last save, which its next save may take back.
            Figure counted;
            for (const DevicePart& part : device.parts) {
                if (const Counter* counter = counter_of(part, metric.quantity))
                    counted += Figure::real(to_double(counter->count) * counter->scale);
            }
            out.add(hardware, metric, label("host", device.host()) + label("device", device.about.id),
                    counted.estimated_if(believed.estimated()));
        }
    }
}

// Different regions can have the same labels, such as "a/b" and "b" inside "a".
std::vector<std::string> labels_of_regions(const Model& model) {
    std::vector<std::string> all(model.regions.size());
    std::map<std::string, size_t> times;
    for (size_t i = 1; i < all.size(); ++i) {
        const RecordRegion& region = model.tree.regions[i];
        all[i] = label("region", fmt::to_string(fmt::join(model.path(i), "/"))) + label("kind", kind_of(region)) +
                 label("library", region.library.value_or("")) + label("depth", std::to_string(region.depth));
        if (const size_t time = ++times[all[i]]; time > 1) all[i] += label("namesake", std::to_string(time));
    }
    return all;
}

void expose_figures(Exposition& out, const Model& model) {
    const std::vector<std::string> regions = labels_of_regions(model);
    for (size_t i = 1; i < regions.size(); ++i)
        out.add("region_calls", "A region's calls, over ranks and threads.", regions[i], model.regions[i].calls);
    for (const Metric& metric : model.metrics) {
        if (metric.kind == MetricKind::index) continue;
        out.add({"job_", "the job so far"}, metric, "", metric.of(model.job().inclusive));
        if (!metric.has(view::main_table) && !metric.has(view::page_table) && !is_event(metric.quantity)) continue;
        for (size_t i = 1; i < regions.size(); ++i)
            out.add({"region_", "a region so far"}, metric, regions[i], metric.of(model.regions[i].inclusive));
    }
    if (const std::optional<Recent> recent = recent_figures(model)) {
        for (const Shown& shown : recent->shown)
            out.add({"recent_", "the job just before its last save"}, *shown.metric, "",
                    shown.metric->of(recent->sums));
    }
    std::map<std::string, double> findings;
    for (const Finding& finding : model.findings)
        findings.try_emplace(regions[finding.region] + label("verdict", finding.verdict), finding.time_share);
    for (const auto& [labels, share] : findings)
        out.add("finding_time_ratio", "The part of all ranks' time that a finding is about.", labels,
                Figure::real(share));
}

}  // namespace

std::string prometheus_text(const Model& model) {
    Exposition out{model.run.job};
    expose_state(out, model);
    expose_counters(out, model);
    expose_figures(out, model);
    return out.text();
}

}  // namespace jobmeter::merge
