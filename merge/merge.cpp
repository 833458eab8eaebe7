#include "merge/merge.hpp"

#include <list>

#include "common/os/error.hpp"
#include "common/record/job_lock.hpp"
#include "merge/output/reports.hpp"
#include "merge/resources.hpp"
#include "merge/study/diff.hpp"

namespace jobmeter::merge {
namespace {

struct ReportKind {
    const char* file_name;
    void (*write)(const Model&, StagedFile&, Workers&);
};

// report.json comes last, so that whoever waits for it finds the others too.
constexpr ReportKind report_kinds[] = {
    {"ranks.csv", write_ranks_csv},     {"timeline.csv", write_timeline_csv}, {"report.csv", write_report_csv},
    {"report.html", write_report_html}, {"report.json", write_report_json},
};

// Throws Error.
void prepare_output(const std::filesystem::path& output, const std::vector<std::filesystem::path>& folders) {
    std::error_code ignored;
    const auto is_output = [&](const auto& folder) { return std::filesystem::equivalent(folder, output, ignored); };
    if (std::filesystem::exists(output / "records", ignored) && std::ranges::none_of(folders, is_output)) {
        throw Error(
            fmt::format("the folder {} holds a run of its own, whose reports would be replaced", output.string()),
            "choose another with -o");
    }
    make_output_folder(output);
}

MetricInView describe(const Shown& shown) {
    const Metric& metric = *shown.metric;
    MetricInView described{
        .name = std::string{metric.name},
        .label = std::string{shown.label},
        .phrase = std::string{shown.phrase},
        .factor = metric.scaled(1),
        .unit = metric.scaled_unit(),
        .explained_by = std::string{std::ranges::find(built_in_metrics(), metric.quantity, &Metric::quantity)->name},
        .low = metric.display.low,
        .high = metric.display.high,
        .adds_over_sockets = metric.kind == MetricKind::rate,
        .while_reading = (shown.views & view::check_reads) != 0,
        .is_optional = is_of_devices(metric.quantity)};
    const Quantities quantities;
    if (const auto parts = parts_of(metric.quantity); !parts.empty())
        described.counters.emplace_back(counter_name(quantities, parts.front()));
    if (std::ranges::count(quantities.counters, metric.quantity))
        described.counters.emplace_back(counter_name(quantities, metric.quantity));
    return described;
}

std::vector<MetricInView> describe_all(unsigned views) {
    std::vector<MetricInView> all;
    std::ranges::transform(shown_in(built_in_metrics(), views), std::back_inserter(all), describe);
    return all;
}

}  // namespace

std::vector<MetricInView> doctor_readings() { return describe_all(view::doctor_line); }
std::vector<MetricInView> doctor_checks() { return describe_all(view::check_reads | view::check_flops); }
std::vector<MetricInView> doctor_bytes() { return describe_all(view::doctor_bytes); }

std::string write_reports(const std::vector<std::filesystem::path>& folders, const Options& options) try {
    Workers workers{options.threads ? options.threads : own_cpus(), options.progress ? stderr : nullptr};
    const Model model = build_model(take_stock(read_folders(folders, workers, {options.job_has_ended})), workers);
    if (!options.output.empty()) prepare_output(options.output, folders);
    const std::filesystem::path& output = options.output.empty() ? folders.front() : options.output;

    // All are written before any is replaced, so that a full disk leaves the old ones, which belong together.
    std::list<StagedFile> files;
    for (const ReportKind& kind : report_kinds) {
        StagedFile& file = files.emplace_back(output / kind.file_name);
        kind.write(model, file, workers);
        file.close();
    }
    std::string text = summary(model);
    for (StagedFile& file : files) file.replace_target();

    // A job that has ended meanwhile may have written its last reports, which these have just replaced.
    const auto is_free = [](const auto& folder) {
        return record::job_lock_state(folder / "records") == record::LockState::free;
    };
    if (!model.run.running || !std::ranges::all_of(folders, is_free)) return text;
    Options at_the_end = options;
    at_the_end.job_has_ended = true;
    return write_reports(folders, at_the_end);
} catch (const std::bad_alloc&) {
    throw out_of_memory();
}

std::string diff(const std::filesystem::path& a, const std::filesystem::path& b, bool as_json) try {
    Workers workers{own_cpus()};
    return study::side_by_side(a, b, as_json, workers);
} catch (const std::bad_alloc&) {
    throw out_of_memory();
}

bool is_reserved_name(std::string_view name) { return names_a_metric_or_column(name); }

}  // namespace jobmeter::merge
