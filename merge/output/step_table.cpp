// The steps of a script, as the summary and the page show them.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "common/os/text.hpp"
#include "merge/base/wording.hpp"
#include "merge/output/reports.hpp"

namespace jobmeter::merge {
namespace {

constexpr size_t most_steps_shown = 16, longest_step_name = 40;

std::string name_of_step(const Run& run, size_t index) {
    const Step& step = run.steps[index];
    std::string name = run.is_launch(step) ? "launch" : "(script)";
    if (const auto* command = run.command_of(step))
        name = fmt::to_string(fmt::join(*command, " ")).substr(command->front().rfind('/') + 1);
    return fmt::format("{} {}", index + 1, shortened(for_terminal(name), longest_step_name));
}

std::vector<size_t> longest_steps(const Run& run) {
    std::vector<size_t> shown(run.steps.size());
    std::iota(shown.begin(), shown.end(), 0);
    std::ranges::stable_sort(shown, std::greater{}, [&](size_t index) { return run.steps[index].time_s; });
    shown.resize(std::min(shown.size(), most_steps_shown));
    std::ranges::sort(shown);
    return shown;
}

}  // namespace

StepTable step_table(const Model& model) {
    const Run& run = model.run;
    if (run.steps.size() < 2) return {};
    const std::vector<size_t> steps = longest_steps(run);
    StepTable table;
    const auto add_column = [&](std::string_view heading, auto text_of) {
        TableColumn column{std::string{heading}};
        std::ranges::transform(steps, std::back_inserter(column.cells), text_of);
        if (std::ranges::any_of(column.cells, [](const std::string& cell) { return !cell.empty() && cell != "-"; }))
            table.columns.push_back(std::move(column));
    };
    add_column("step", [&](size_t i) { return name_of_step(run, i); });
    add_column("start", [&](size_t i) { return fmt::format("{:.2f} s", run.steps[i].start_s); });
    add_column("world", [&](size_t i) {
        return run.worlds.size() > 1 && run.steps[i].world ? fmt::to_string(*run.steps[i].world) : "";
    });
    add_column("ranks", [&](size_t i) { return model.steps[i].ranks ? fmt::to_string(model.steps[i].ranks) : ""; });
    add_column("status", [&](size_t i) {
        return model.steps[i].exit_status.value_or(0) ? fmt::to_string(*model.steps[i].exit_status) : "";
    });
    for (const Shown& shown : shown_in(model.metrics, view::over_nodes)) {
        add_column(shown.label, [&](size_t i) {
            const Figure figure = shown.metric->of(model.steps[i].sums);
            return figure.known() ? with_unit(figure, shown.metric->spoken_unit()) : "-";
        });
    }
    if (steps.size() < run.steps.size())
        table.note =
            fmt::format("Shown are the {} longest of {} steps; report.json has all.", steps.size(), run.steps.size());
    return table;
}

}  // namespace jobmeter::merge
