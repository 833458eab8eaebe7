// The one energy by which groups are set against each other, and the best trade-offs between it and time.
#include <fmt/format.h>

#include <algorithm>

#include "merge/study/study.hpp"

namespace jobmeter::merge::study {
namespace {

const Absent lacks_a_part{"a part of the energy is missing", ""};

// Which of energy_parts() add up. They are the same in every run, or the figures could not be compared.
std::vector<size_t> choose_parts(Study& study) {
    const std::vector<Shown>& parts = energy_parts();
    const std::string& scope = study.runs.front().energy_scope;
    const auto has_that_total = [&](const RunFacts& run) { return run.has_devices && run.energy_scope == scope; };
    if (!scope.empty() && std::ranges::all_of(study.runs, has_that_total)) {
        study.boundary = scope;
        return {parts.size() - 1};
    }
    std::vector<size_t> chosen{0};
    study.boundary = parts.front().label;
    for (size_t part = 1; part + 1 < parts.size(); ++part) {
        size_t with_it = 0;
        for (const auto& [group, cell] : study.job().cells) {
            for (const Cost& cost : cell.costs) with_it += cost.energies[part].known();
        }
        if (with_it > 0 && with_it < study.runs.size()) {
            study.notes.push_back(fmt::format("the energy leaves out the {}, measured in only {} of {} runs",
                                              parts[part].label, with_it, study.runs.size()));
        }
        if (with_it < study.runs.size()) continue;
        chosen.push_back(part);
        study.boundary += fmt::format(" and {}", parts[part].label);
    }
    if (chosen.size() == 1) study.boundary += " alone";
    return chosen;
}

}  // namespace

const std::vector<Shown>& energy_parts() {
    static const std::vector<Shown> parts = [] {
        std::vector<Shown> all = shown_in(built_in_metrics(), view::sweep_energy);
        all.push_back({{}, &*std::ranges::find(built_in_metrics(), Quantity::total_energy, &Metric::quantity)});
        return all;
    }();
    return parts;
}

void add_up_energy(Study& study) {
    const std::vector<size_t> parts = choose_parts(study);
    // A node's meter has the rest already.
    const bool is_total = parts.front() > 0;
    const auto nodes_with_a_rest = [&](const RunFacts& run) {
        return run.nodes - (is_total ? std::min(run.metered_nodes, run.nodes) : 0);
    };
    const double rest_w = study.terms.rest_of_node_w;
    if (rest_w > 0 && std::ranges::any_of(study.runs, nodes_with_a_rest)) {
        const bool has_meters = is_total && std::ranges::any_of(study.runs, &RunFacts::metered_nodes);
        study.boundary +=
            fmt::format(", plus {:g} W for the rest of each node{}", rest_w, has_meters ? " without a meter" : "");
    }

    bool is_any_known = false;
    for (Subject& subject : study.subjects) {
        for (auto& [group, cell] : subject.cells) {
            for (Cost& cost : cell.costs) {
                const double watts = rest_w * nodes_with_a_rest(study.runs[cost.run]);
                cost.energy = watts > 0 ? watts * cost.time : Figure::real(0);
                for (const size_t part : parts)
                    cost.energy += cost.energies[part].known() ? cost.energies[part] : Figure::missing(lacks_a_part);
                cell.energy.add(cost.energy);
                cell.energy_delay.add(cost.energy * cost.time);
            }
            is_any_known |= cell.energy.mean().known();
        }
    }
    if (!is_any_known) study.boundary.clear();
}

void mark_tradeoffs(Study& study) {
    const auto is_sure = [](const Sample& sample) { return sample.mean().value() > 0 && !sample.mean().estimated(); };
    const auto costs = [](const Cell* cell) {
        return std::pair{cell->time.mean().value(), cell->energy.mean().value()};
    };
    for (Subject& subject : study.subjects) {
        std::vector<Cell*> rivals;
        for (auto& [group, cell] : subject.cells) {
            if (study.is_whole(group, cell) && is_sure(cell.time) && is_sure(cell.energy)) rivals.push_back(&cell);
        }
        if (rivals.size() < 2) continue;
        std::ranges::sort(rivals, {}, costs);
        const Cell* last = nullptr;
        for (Cell* cell : rivals) {
            cell->is_tradeoff = !last || costs(cell).second < costs(last).second || costs(cell) == costs(last);
            if (cell->is_tradeoff) last = cell;
        }
    }
}

}  // namespace jobmeter::merge::study
