// The order in which the parts of the model are worked out.
#include "merge/model/model.hpp"

#include <algorithm>
#include <utility>

#include "merge/model/device_remarks.hpp"
#include "merge/model/functions.hpp"

namespace jobmeter::merge {
namespace {

void measure_overhead(Model& model) {
    Count agent_ns = 0, socket_ns = 0, marker_ns = 0, rank_ns = 0;
    for (const Record& record : model.run.records) {
        agent_ns += record.agent_cpu_ns;
        socket_ns += record.time_ns;
        for (const Rank& rank : record.ranks) {
            marker_ns += rank.marker_ns;
            rank_ns += rank.time_ns;
        }
    }
    const auto share = [](Count part, Count all) { return all ? to_double(part) / to_double(all) : 0; };
    model.overhead = {to_seconds(agent_ns), share(agent_ns, socket_ns), to_seconds(marker_ns),
                      share(marker_ns, rank_ns)};
    model.rank_seconds = to_seconds(rank_ns);
}

}  // namespace

std::vector<std::string_view> Model::path(size_t region) const {
    std::vector<std::string_view> names(tree.regions[region].depth);
    for (; region; region = tree.regions[region].parent)
        names[tree.regions[region].depth - 1] = tree.regions[region].name;
    return names;
}

std::string_view Model::verdict(size_t region, bool with_nested) const {
    for (const Finding& finding : findings) {
        if (finding.region == region && (region || finding.with_nested == with_nested)) return finding.verdict;
    }
    return {};
}

static Model model_of_regions(Run run, Workers& workers) {
    RankFigures rank_figures{run};
    RegionTree tree = unite_regions(run);
    Model model{std::move(run), std::move(rank_figures), std::move(tree)};
    model.metrics = metrics_of_run(model.run.quantities);
    model.mirrored = find_mirrored_columns(model.run);
    add_up_regions(model, workers);
    measure_overhead(model);
    model.spreads = spread_over_nodes(model);
    model.warnings = all_warnings(model);
    add_vector_length_warning(model);
    model.failures = find_failures(model);
    add_mpi_figures(model);
    if (model.all_mpi) model.unavailable.note_all(model.metrics, model.all_mpi->sums, Scope::details);
    add_usage_of_job(model);
    model.findings = find_limits(model);  // of the ranks, so before the script's counts join theirs
    add_device_findings(model);
    add_device_warnings(model);
    add_scripts_counts(model);
    model.steps = figures_of_steps(model);
    add_usage_of_steps(model);
    for (const StepFigures& step : model.steps) model.unavailable.note_all(model.metrics, step.sums, Scope::details);
    return model;
}

// Findings are of the regions as they were marked, since only those have core counts.
Model build_model(Run run, Workers& workers) {
    Model marked = model_of_regions(std::move(run), workers);
    if (std::ranges::none_of(marked.run.records, [](const Record& record) { return record.functions.has_value(); }))
        return marked;
    add_function_regions(marked.run, marked.tree);
    Model model = model_of_regions(std::move(marked.run), workers);
    std::vector<unsigned> with_functions;  // which keep the order of the others
    for (unsigned region = 0; region < model.regions.size(); ++region) {
        if (!model.tree.regions[region].library) with_functions.push_back(region);
    }
    model.findings = std::move(marked.findings);
    for (Finding& finding : model.findings) {
        const size_t next = finding.region + 1;
        finding.with_nested |= next == marked.regions.size() || marked.tree.regions[next].parent != finding.region;
        finding.region = with_functions[finding.region];
    }
    judge_samples(model);
    model.libraries = libraries_of(model);
    return model;
}

}  // namespace jobmeter::merge
