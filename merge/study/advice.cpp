// Which group to choose over its baseline, as docs/studies.md describes it. Each is judged by its own runs: nothing is
// inferred from the groups around it.
#include <fmt/format.h>

#include <algorithm>

#include "merge/base/wording.hpp"
#include "merge/study/study.hpp"

namespace jobmeter::merge::study {
namespace {

// Of a difference that repeats exactly, and still is within what the counters can tell.
constexpr double smallest_saving = 0.005;
// That chance alone makes some group seem to save energy, and that it hides a slowdown beyond the bound.
constexpr double false_saving = 0.05, hidden_slowdown = 0.05;
constexpr size_t fewest_tries = 10;

// A group, and those runs of its baseline that it is judged against.
struct Candidate {
    size_t group = 0;
    std::set<size_t> beside;
    bool took_turns = false;
};

// A machine drifts, so each run is set against a run of the baseline from about the same time. That leaves out the
// baseline's runs from before the group was added to a sweep.
Candidate pair_with_baseline(const Study& study, size_t group) {
    const std::vector<size_t>& own = study.groups[group].runs;
    const auto start = [&](size_t run) { return study.runs[run].started_s; };
    std::multimap<int64_t, size_t> unpaired;
    for (const size_t run : study.groups[*study.groups[group].reference].runs) unpaired.emplace(start(run), run);
    Candidate candidate{group};
    for (const size_t run : own) {
        if (unpaired.empty()) break;
        auto nearest = unpaired.lower_bound(start(run));
        if (nearest == unpaired.end() ||
            (nearest != unpaired.begin() && start(run) - std::prev(nearest)->first < nearest->first - start(run)))
            --nearest;
        candidate.beside.insert(nearest->second);
        unpaired.erase(nearest);
    }
    const auto [first, last] = std::ranges::minmax(own, {}, start);
    const auto [first_beside, last_beside] = std::ranges::minmax(candidate.beside, {}, start);
    candidate.took_turns = start(first) <= start(last_beside) && start(first_beside) <= start(last);
    return candidate;
}

bool has_figures(const Cell& cell) { return cell.time.mean().value() > 0 && cell.energy.mean().value() > 0; }
bool has_estimates(const Cell& cell) { return cell.time.mean().estimated() || cell.energy.mean().estimated(); }
bool has_held_throughout(const Cell& cell) { return std::ranges::all_of(cell.costs, &Cost::held); }

// Work that moves to a GPU saves nothing by leaving the energy that both sides have.
bool has_same_parts(const Cell& one, const Cell& other) {
    for (size_t part = 0; part + 1 < energy_parts().size(); ++part) {
        const auto has_it = [&](const Cost& cost) { return cost.energies[part].known(); };
        if (std::ranges::any_of(one.costs, has_it) != std::ranges::any_of(other.costs, has_it)) return false;
    }
    return true;
}

struct Outcome {
    size_t group = 0;
    double energy = 1, time = 1;  // over the baseline's
    size_t nearest_runs = 0;      // of the baseline, if those are not all its runs, so that the tables' changes differ
};

// The advice for one subject among the groups of one baseline.
class Adviser {
public:
    Adviser(const Study& study, Subject& subject, size_t baseline, const std::vector<Candidate>& candidates)
        : study_(study), subject_(subject), baseline_(baseline), candidates_(candidates) {
        for (const auto& [key, value] : study.terms.baseline) keys_.push_back(key);
    }

    std::string advice() {
        const Cell* usual = whole_cell(baseline_);
        if (!usual) return "no advice, as it is not in every run";
        if (!has_figures(*usual)) return "no advice without energy";
        if (!has_held_throughout(*usual)) return "no advice, as the baseline's setting did not hold";
        pool(*usual);
        for (const Candidate& candidate : candidates_) {
            if (const Cell* cell = whole_cell(candidate.group); cell && has_figures(*cell)) pool(*cell);
        }
        if (energies_.freedom() == 0) return "no advice from single runs";
        if (has_estimates(*usual)) return "no advice from estimated energy";
        for (const Candidate& candidate : candidates_) judge(candidate, *usual);
        return verdict() + reservations();
    }

private:
    const Cell* whole_cell(size_t group) const {
        const auto found = subject_.cells.find(group);
        return found != subject_.cells.end() && study_.is_whole(group, found->second) ? &found->second : nullptr;
    }

    void pool(const Cell& cell) {
        times_.add(cell.time);
        energies_.add(cell.energy);
    }

    // A frequency speaks for itself, and a bare number does not.
    std::string name_of(size_t group) const {
        const Labels& labels = study_.groups[group].shown;
        return keys_.size() == 1 && find_control(keys_[0]) ? values_text(labels, keys_)
               : keys_.size() == 1                         ? labels_text(labels, keys_)
                                                           : '(' + labels_text(labels, keys_) + ')';
    }

    const char* obstacle(const Candidate& candidate, const Cell* cell) const {
        if (!cell || !has_figures(*cell)) return "lacked figures";
        const std::map<size_t, Cell>& of_job = study_.job().cells;
        if (!has_same_parts(of_job.at(candidate.group), of_job.at(baseline_)))
            return "had the energy of other parts than the baseline";
        if (!has_held_throughout(*cell)) return "did not hold";
        if (has_estimates(*cell)) return "had estimated figures";
        if (cell->costs.size() < 2 || candidate.beside.size() < 2) return "had too few runs";
        return candidate.took_turns ? nullptr : "did not run in turns with the baseline";
    }

    void judge(const Candidate& candidate, const Cell& usual) {
        const Cell* cell = whole_cell(candidate.group);
        if (const char* why = obstacle(candidate, cell)) return left_out_[why].push_back(name_of(candidate.group));
        Sample usual_time, usual_energy;
        for (const Cost& cost : usual.costs) {
            if (!candidate.beside.contains(cost.run)) continue;
            usual_time.add(cost.time);
            usual_energy.add(cost.energy);
        }
        if (!(usual_time.mean().value() > 0 && usual_energy.mean().value() > 0)) return;
        is_any_judged_ = true;
        const Outcome outcome{candidate.group, ratio_of(cell->energy, usual_energy).value.value(),
                              ratio_of(cell->time, usual_time).value.value(),
                              usual_time.size() < usual.costs.size() ? usual_time.size() : 0};
        const double chance = false_saving / std::max(candidates_.size(), fewest_tries);
        const double energy_doubt =
            std::max(energies_.doubt_of_ratio(cell->energy, usual_energy, chance), smallest_saving);
        const double time_doubt = times_.doubt_of_ratio(cell->time, usual_time, hidden_slowdown);
        const double longest = 1 + study_.terms.max_slowdown + 1e-12;
        is_any_close_ |= outcome.time - time_doubt <= longest && outcome.energy - energy_doubt <= 1;
        if (outcome.energy + energy_doubt >= 1 || outcome.time > longest) return;
        std::optional<Outcome>& leader = outcome.time + time_doubt <= longest ? best_ : unproven_;
        if (!leader || outcome.energy < leader->energy) leader = outcome;
    }

    static std::string changes(const Outcome& outcome) {
        const auto percent = [](double part) { return std::round(1000 * (part - 1)) / 10 + 0.0; };
        return fmt::format(
            "energy {:+.1f}%, time {:+.1f}%{}", percent(outcome.energy), percent(outcome.time),
            outcome.nearest_runs ? fmt::format(" against the baseline's {} nearest runs", outcome.nearest_runs) : "");
    }

    std::string verdict() {
        if (best_) {
            subject_.cells.at(best_->group).is_best = true;
            return fmt::format("best is {}: {}", name_of(best_->group), changes(*best_));
        }
        if (!is_any_judged_ || unproven_) return "no advice";
        const auto is_default = [](const auto& label) { return label.second == default_setting; };
        const char* usual = std::ranges::all_of(study_.terms.baseline, is_default) ? "default" : "baseline";
        return is_any_close_ ? fmt::format("no clear difference from the {}", usual)
                             : fmt::format("keep the {}: the others are too slow or take more energy", usual);
    }

    std::string reservations() const {
        std::string text;
        if (unproven_ && (!best_ || unproven_->energy < best_->energy)) {
            text += fmt::format("; {} has {}, but needs more runs to show that it keeps the bound",
                                name_of(unproven_->group), changes(*unproven_));
        }
        for (const auto& [why, names] : left_out_) text += fmt::format("; {} {}", listed(names), why);
        return text;
    }

    const Study& study_;
    Subject& subject_;
    size_t baseline_;
    const std::vector<Candidate>& candidates_;
    std::vector<std::string> keys_;
    PooledScatter times_, energies_;
    std::optional<Outcome> best_, unproven_;
    bool is_any_judged_ = false, is_any_close_ = false;
    std::map<std::string_view, std::vector<std::string>> left_out_;
};

}  // namespace

void advise(Study& study) {
    if (study.terms.baseline.empty()) return;
    std::map<size_t, std::vector<Candidate>> by_baseline;
    for (size_t group = 0; group < study.groups.size(); ++group) {
        const std::optional<size_t> baseline = study.groups[group].reference;
        if (baseline && *baseline != group) by_baseline[*baseline].push_back(pair_with_baseline(study, group));
    }
    for (Subject& subject : study.subjects) {
        for (const auto& [baseline, candidates] : by_baseline)
            subject.advice.push_back({baseline, Adviser(study, subject, baseline, candidates).advice()});
    }
}

}  // namespace jobmeter::merge::study
