#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/os/text.hpp"
#include "common/output/terminal.hpp"
#include "merge/base/wording.hpp"
#include "merge/model/device_remarks.hpp"
#include "merge/model/requests.hpp"
#include "merge/model/usage.hpp"
#include "merge/output/progress.hpp"
#include "merge/output/region_table.hpp"
#include "merge/output/reports.hpp"

namespace jobmeter::merge {
namespace {

constexpr size_t most_causes_shown = 10, most_warnings_of_a_kind = 4, most_warnings_shown = 24;
constexpr size_t longest_command = 200, longest_message = 6 * terminal_columns;

std::string paragraph(std::string_view lead, std::string_view bytes) {
    return wrapped(lead, shortened(for_terminal(bytes), longest_message));
}

std::string labelled(std::string_view label, const std::vector<std::string>& phrases) {
    return phrases.empty() ? "" : paragraph(fmt::format("{:<10}", label), listed(phrases, phrases.size()));
}

std::string percent(double share) {
    return share > 0 && share < 1e-4 ? "under 0.01%" : fmt::format("{:.2f}%", 100 * share);
}

std::string job_lines(const Model& model) {
    const Run& run = model.run;
    std::string lines;
    if (!run.job.command.empty()) {
        const std::string command = for_terminal(fmt::to_string(fmt::join(run.job.command, " ")));
        lines = wrapped("Command   ", shortened(command, longest_command));
    }
    std::vector<std::string> labels;
    labels.reserve(run.job.labels.size());
    for (const auto& [key, value] : run.job.labels) labels.push_back(fmt::format("{}={}", key, value));
    lines += labelled("Labels", labels);
    std::set<std::string> processors;
    for (const Record& record : run.records) processors.insert(record.machine.model.value_or(record.machine.processor));
    processors.erase("");
    std::vector<std::string> job{fmt::format("{} on {} ({}{}{})", counted(run.ranks.size(), "rank"),
                                             counted(model.nodes, "node"), counted(run.sockets.size(), "socket"),
                                             processors.empty() ? "" : ": ", listed(processors, 3))};
    if (const std::string gpus = device_count(model); !gpus.empty()) job.push_back(gpus);
    if (const std::string placement = placement_phrase(run); !placement.empty()) job.push_back(placement);
    if (run.steps.size() > 1) job.push_back(counted(run.steps.size(), "step"));
    if (run.job.exit_status) job.push_back(fmt::format("exit status {}", *run.job.exit_status));
    if (run.running) job.push_back(running_phrase(run));
    if (!run.running && !run.complete) job.emplace_back("INCOMPLETE (see the warnings)");
    return lines + labelled("Job", job) + labelled("Now", recent_phrases(model));
}

std::string failure_lines(const Model& model) {
    constexpr size_t most_failures_shown = 6;
    std::string lines;
    for (size_t i = 0; i < std::min(model.failures.size(), most_failures_shown); ++i)
        lines += labelled(i ? "" : "Failed", {model.failures[i].message});
    if (model.failures.size() > most_failures_shown)
        lines += labelled(
            "", {fmt::format("and {} more; report.json has all", model.failures.size() - most_failures_shown)});
    return lines;
}

std::string headline_phrase(const Model& model, const Shown& shown, const Figure& figure) {
    std::string phrase = fmt::format(fmt::runtime(shown.phrase), spoken(*shown.metric, figure));
    if (shown.metric->quantity == Quantity::cpu_time && model.rank_seconds > 0)
        phrase +=
            fmt::format(" ({:.2f} CPUs busy per rank)", (figure.value() - model.script_cpu_s) / model.rank_seconds);
    return phrase;
}

// A line for each label, in the order in which the labels first come.
std::string figure_lines(const Model& model) {
    const std::vector<Shown> all = shown_in(model.metrics, view::headline);
    std::set<std::string_view> labels;
    std::string lines;
    for (const Shown& first : all) {
        if (!labels.insert(first.label).second) continue;
        std::vector<std::string> phrases;
        for (const Shown& shown : all) {
            const Figure figure = shown.metric->of(model.job().inclusive);
            const bool worth_saying = shown.views & view::if_positive ? figure.value() > 0 : figure.known();
            if (shown.label == first.label && worth_saying) phrases.push_back(headline_phrase(model, shown, figure));
        }
        lines += labelled(first.label, phrases);
        if (first.metric->quantity == Quantity::total_energy && !model.devices.plan.scope.empty())
            lines += labelled("", {"the total covers " + model.devices.plan.scope});
    }
    return lines;
}

std::string control_lines(const Model& model) {
    std::string lines;
    for (const Control& control : controls) {
        const std::string label = static_cast<char>(std::toupper(*control.subject)) + std::string{control.subject + 1};
        lines += labelled(label, control_phrases(model, control));
    }
    return lines;
}

std::string headline(const Model& model) {
    std::vector<std::string> so_far;
    for (const Partial& partial : model.job().partial) {
        const Quantity quantity = partial.metric->quantity;
        if (partial.metric->unit != "J" && quantity != main_traffic && quantity != Quantity::cpu_time) continue;
        if (partial.metric->topic.empty()) continue;
        so_far.push_back(fmt::format("{} {} on {}", quantity == main_traffic ? "memory" : partial.metric->topic,
                                     with_unit(partial.sum, partial.metric->unit),
                                     counted(partial.parts, partial.of_ranks          ? "rank"
                                                            : is_of_devices(quantity) ? "device"
                                                                                      : "socket")));
    }
    return job_lines(model) + failure_lines(model) + figure_lines(model) + control_lines(model) +
           labelled("Partial", so_far) +
           labelled("Overhead", {fmt::format("agents {} of CPU time ({} of a core each)",
                                             with_unit(Figure::real(model.overhead.agent_cpu_s), "s"),
                                             percent(model.overhead.agent_share)),
                                 fmt::format("markers {} of the ranks' time", percent(model.overhead.marker_share))});
}

std::string step_lines(const Model& model) {
    const auto [columns, note] = step_table(model);
    return columns.empty() ? "" : lay_out(columns) + (note.empty() ? "" : wrapped("", note));
}

std::string device_lines(const Model& model) {
    const auto [columns, note] = device_table(model);
    if (columns.empty()) return {};
    std::string lines = lay_out(columns) + (note.empty() ? "" : wrapped("", note));
    for (const std::string_view caveat : device_caveats(model)) lines += wrapped("", caveat);
    return lines;
}

std::string finding_lines(const Model& model) {
    constexpr size_t most_findings_shown = 8, longest_name = 40;
    const auto name_of_region = [&](size_t region) {
        return shortened(for_terminal(model.tree.regions[region].name), longest_name);
    };
    std::string lines;
    std::vector<Finding> findings = model.findings;
    if (model.verdict(0, true) == starved_verdict) {
        std::erase_if(findings, [](const Finding& one) { return one.verdict == starved_verdict && !one.with_nested; });
    }
    for (size_t i = 0; i < std::min(findings.size(), most_findings_shown); ++i) {
        const Finding& finding = findings[i];
        const RecordRegion& region = model.tree.regions[finding.region];
        const std::string name = finding.region        ? name_of_region(finding.region)
                                 : finding.with_nested ? "(job)"
                                                       : "(unmarked)";
        const bool has_nested = finding.region + 1 < model.regions.size() &&
                                model.tree.regions[finding.region + 1].parent == finding.region;
        const std::string share =
            finding.region || !finding.with_nested
                ? fmt::format(" ({:.0f}% of the time{})", 100 * finding.time_share,
                              finding.region && has_nested && !finding.with_nested ? ", in its own code" : "")
                : "";
        lines += paragraph("  - ", fmt::format("{}{}: {}; {}", name, share, finding.verdict, finding.evidence));
        if (finding.is_of_placement) lines += paragraph("    ", finding.advice);
        // On a line of its own, lest the verdict be taken for the parent's.
        if (region.parent && std::ranges::count(model.tree.regions, region.name, &RecordRegion::name) > 1) {
            lines += wrapped("    ", "inside " + name_of_region(region.parent));
        }
    }
    if (findings.size() > most_findings_shown) {
        lines += fmt::format("  and {} more; report.json has all\n", findings.size() - most_findings_shown);
    }
    if (lines.empty()) return {};
    const std::vector<std::string_view> said = device_caveats(model);
    for (const std::string_view caveat : caveats(model)) {
        if (!std::ranges::count(said, caveat)) lines += wrapped("  ", caveat);
    }
    return "Findings\n" + lines;
}

std::string spread_lines(const Model& model) {
    std::string lines;
    for (const Spread& spread : model.spreads) {
        const auto amount = [&](double value) { return with_unit(Figure::real(value), spread.metric->unit); };
        const auto on_node = [&](const NodeValue& node) {
            return fmt::format("{} ({})", amount(node.value), node.host);
        };
        std::vector<std::string> outliers;
        std::ranges::transform(spread.outliers, std::back_inserter(outliers), &NodeValue::host);
        lines +=
            paragraph(fmt::format("  {:<30}", shortened(spread.metric->name, 28)),
                      fmt::format("{} to {}, median {}{}{}", on_node(spread.min), on_node(spread.max),
                                  amount(spread.median), outliers.empty() ? "" : "; outliers: ", listed(outliers)));
    }
    return lines.empty() ? "" : "Over the nodes\n" + lines;
}

std::string missing_lines(const Model& model) {
    const std::vector<MissingTopics> causes = missing_topics(model, Scope::regions);
    std::string lines;
    for (size_t i = 0; i < std::min(causes.size(), most_causes_shown); ++i) {
        const auto& [key, extent, topics] = causes[i];
        std::string where = extent->scope == Scope::regions ? " in some regions" : "";
        if (!extent->hosts.empty() && extent->hosts.size() < model.nodes) where += " on " + listed(extent->hosts);
        lines += paragraph("  ", fmt::format("{}{}: {}", listed(topics, topics.size()), where, key->reason));
        if (!key->remedy.empty()) lines += paragraph("    remedy: ", key->remedy);
    }
    if (causes.size() > most_causes_shown) {
        lines += fmt::format("  and for {} more reasons; report.json has all\n", causes.size() - most_causes_shown);
    }
    return lines.empty() ? "" : "Not measured\n" + lines;
}

std::string warning_lines(const Model& model) {
    std::string lines;
    std::map<std::string, size_t> of_kind;
    size_t shown = 0;
    for (const Warning& warning : model.warnings) {
        if (++of_kind[warning.kind] > most_warnings_of_a_kind || shown == most_warnings_shown) continue;
        lines += paragraph("  - ", warning.message);
        ++shown;
    }
    if (shown < model.warnings.size()) {
        lines += fmt::format("  and {} more; report.json has all\n", model.warnings.size() - shown);
    }
    return lines.empty() ? "" : "Warnings\n" + lines;
}

// Where a whole is missing, its parts go without saying.
bool is_part_of(const Metric& part, const Metric& whole) {
    using std::ranges::count;
    return count(parts_of(whole.quantity), part.quantity) ||
           (count(level1_quantities, whole.quantity) && count(level2_quantities, part.quantity));
}

}  // namespace

std::vector<MissingTopics> missing_topics(const Model& model, Scope narrowest) {
    std::vector<MissingTopics> groups;
    std::vector<std::vector<const Metric*>> metrics;  // of each group
    std::map<std::tuple<std::string, std::string, Scope, std::set<std::string>>, size_t> known;
    for (const auto& [key, extent] : model.unavailable.entries()) {
        // A site may withhold the whole driver, and not only the right to use it.
        const bool denied = extent.cause == Cause::denied || extent.cause == Cause::unsupported;
        if (key.metric->topic.empty() || extent.scope > narrowest) continue;
        if (denied && key.metric->has(view::quiet_if_denied)) continue;
        const auto [entry, added] =
            known.try_emplace({key.reason, key.remedy, extent.scope, extent.hosts}, groups.size());
        if (added) groups.push_back({&key, &extent});
        metrics.resize(groups.size());
        metrics[entry->second].push_back(key.metric);
    }
    for (size_t i = 0; i < groups.size(); ++i) {
        for (const Metric* metric : metrics[i]) {
            const auto includes_it = [&](const Metric* other) { return is_part_of(*metric, *other); };
            if (std::ranges::none_of(metrics[i], includes_it) && !std::ranges::count(groups[i].topics, metric->topic))
                groups[i].topics.push_back(metric->topic);
        }
    }
    std::ranges::stable_sort(groups, {}, [](const MissingTopics& group) { return group.extent->scope; });
    return groups;
}

std::vector<std::string> control_phrases(const Model& model, const Control& control) {
    std::set<std::string> asked, set_otherwise;
    std::set<double> achieved;
    for (const Request& request : requests_of(control, model)) {
        const std::string wanted = request_text(control, request.low, request.high),
                          set = request_text(control, request.set_low, request.set_high);
        asked.insert(wanted);
        if (set != wanted) set_otherwise.insert(set);
        if (request.achieved.known()) achieved.insert(request.achieved.value());
    }
    if (asked.empty()) return {};
    std::vector<std::string> phrases{"asked for " + listed(asked) + (control.is_ceiling ? " a socket" : "")};
    if (!set_otherwise.empty()) phrases.push_back("set to " + listed(set_otherwise));
    const char* lead = metric_named(control.metric).of(model.job().inclusive).estimated() ? "achieved ~" : "achieved ";
    phrases.push_back(achieved.empty() ? "what it achieved was not measured"
                                       : lead + range_text(control, *achieved.begin(), *achieved.rbegin()));
    return phrases;
}

std::string summary(const Model& model) {
    std::string text = headline(model);
    for (const std::string& section :
         {step_lines(model), region_table(model), extra_tables(model), function_lines(model), device_lines(model),
          finding_lines(model), spread_lines(model), missing_lines(model), warning_lines(model)}) {
        if (!section.empty()) text += '\n' + section;
    }
    return text;
}

}  // namespace jobmeter::merge
