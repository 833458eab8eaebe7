// The figures of each step, and what the script itself adds to the job's.
#include <algorithm>
#include <map>

#include "merge/input/progress.hpp"
#include "merge/model/functions.hpp"
#include "merge/model/model.hpp"
#include "merge/model/socket_figures.hpp"

namespace jobmeter::merge {
namespace {

// Of the job's CPU time. A script whose counters failed may take this much without putting the job's counts in doubt.
constexpr double negligible_script = 0.05;
constexpr uint64_t hardly_any_cpu_ns = 2'000'000;

void add_sockets(const Model& model, const SocketFigures& socket_figures, const Step& step, Tallies& tallies) {
    const Run& run = model.run;
    for (const auto& [index, share] : step.records) {
        const RunSocket socket{{index}, run.records[index].time_ns, run.records[index].members};
        const Sums sums = socket_figures.total(socket);
        for (const Quantity quantity : run.quantities.of_sockets) {
            if (!step.world || counts_for_job(socket, quantity))
                tallies[quantity].add_with_error(sums[quantity].scaled(share).estimated_if(share < 1), 0);
        }
        add_devices_to_step(model, step, {index, share}, sums, tallies);
    }
}

// By how much the mean of a running step's saves is behind the newest.
double mean_lag_s(const Run& run, const Step& step) {
    std::vector<RunSocket> open;
    uint64_t newest_ns = 0;
    for (const auto& [index, share] : step.records) {
        if (share < 1 || !std::ranges::binary_search(run.open_records, index)) continue;
        open.push_back({{index}, run.records[index].time_ns});
        newest_ns = std::max(newest_ns, run.records[index].time_ns);
    }
    return to_seconds(newest_ns) - seconds_of(run, open);
}

void add_rank(const Model& model, size_t record, const Rank& rank, Tallies& tallies) {
    tallies.add_rank(model.run.quantities, model.rank_figures.whole_run(record, rank).sums, rank.time_ns);
}

// A script may end, or only wait, before its counters see anything of a step. It then adds nothing, as to the job.
void add_script(const Model& model, size_t record, const Rank& script, Tallies& tallies) {
    Sums sums = model.rank_figures.whole_run(record, script).sums;
    const std::vector<Quantity>& counts = model.run.quantities.of_cores;
    // Beside other counts, a 0 would give wrong ratios.
    const bool saw_nothing =
        !script.core.empty() && std::ranges::none_of(counts, [&](Quantity count) { return sums[count].known(); });
    if (saw_nothing && script.cpu_ns && *script.cpu_ns <= hardly_any_cpu_ns) {
        for (const Quantity count : counts) {
            if (model.job().inclusive[count].known()) sums[count] = Figure::whole(0).estimated_if(true);
        }
    }
    tallies.add_rank(model.run.quantities, sums, script.time_ns);
}

}  // namespace

// It comes from the sockets, as its energy does, so it has the time before a rank's start and after its end. All the
// time between rounds is unmarked.
Figure unmarked_seconds(const Run& run, double job_s) {
    struct Sum {
        double weighted_s = 0, weights = 0, longest_s = 0;
    };
    const bool has_members =
        std::ranges::any_of(run.records, [](const Record& record) { return !record.members.empty(); });
    std::map<unsigned, Sum> rounds;
    double scripts_s = 0;
    for (const RunSocket& socket : run.sockets) {
        std::map<unsigned, Sum> own;
        double own_scripts_s = 0;
        for (const size_t index : socket.records) {
            const Record& record = run.records[index];
            if (run.is_scripts[index]) scripts_s = std::max(scripts_s, own_scripts_s += to_seconds(record.time_ns));
            if (run.overlaps[index] > Overlap::covers_another || (has_members && record.members.empty())) continue;
            Sum& sum = own[has_members ? run.round_of[record.members[0].world] : 0];
            sum.weighted_s += record.split.seconds[0] + record.split.seconds[Split::between_column] -
                              seconds_in_top_functions(record);
            sum.weights += has_members ? to_double(record.members.size()) : 1;
            sum.longest_s += to_seconds(record.time_ns);
        }
        for (const auto& [round, sum] : own) {
            rounds[round].weighted_s += sum.weights * sum.weighted_s;
            rounds[round].weights += sum.weights;
            rounds[round].longest_s = std::max(rounds[round].longest_s, sum.longest_s);
        }
    }
    double unmarked_s = 0, between_s = job_s;
    for (const auto& [round, sum] : rounds) {
        unmarked_s += sum.weighted_s / sum.weights;
        between_s -= sum.longest_s;
    }
    between_s = run.has_script ? std::max(between_s, 0.0) : 0;
    // During a launch elsewhere, the script's node adds unmarked energy but no time, so the rates are no node's.
    const bool mixes_nodes = scripts_s - between_s > 0.1 * (unmarked_s + between_s);
    return Figure::real(unmarked_s + between_s)
        .estimated_if(mixes_nodes || std::ranges::any_of(run.rounds, &Round::is_staggered));
}

std::vector<StepFigures> figures_of_steps(const Model& model) {
    const Run& run = model.run;
    const SocketFigures socket_figures(run, model.mirrored);
    std::map<size_t, const Rank*> script_in;
    for (const ScriptPart& part : run.script_parts) script_in[part.record] = &part.rank;
    std::vector<StepFigures> all;
    for (const Step& step : run.steps) {
        const auto world_of = [](const RunRank& entry) { return std::optional{entry.rank->id.world}; };
        const std::span ranks(std::ranges::lower_bound(run.ranks, step.world, {}, world_of),
                              std::ranges::upper_bound(run.ranks, step.world, {}, world_of));
        StepFigures& figures = all.emplace_back(StepFigures{ranks.size(), exit_status_of(ranks)});
        if (run.steps.size() == 1) {
            figures.exit_status = run.job.exit_status;
            figures.sums = model.job().inclusive;
            figures.sums[Quantity::suspended] = figures.sums[Quantity::time_share] = {};
            break;
        }
        Tallies tallies;
        add_sockets(model, socket_figures, step, tallies);
        for (const RunRank& entry : ranks) add_rank(model, entry.record, *entry.rank, tallies);
        for (const auto& [record, share] : step.records) {
            if (!step.world && script_in.contains(record)) add_script(model, record, *script_in[record], tallies);
        }
        figures.sums = totals(run, tallies);
        set_device_totals(model, tallies, figures.sums);
        figures.sums[Quantity::time] = Figure::real(step.time_s - mean_lag_s(run, step)).estimated_if(run.uneven);
    }
    return all;
}

void add_scripts_counts(Model& model) {
    const Run& run = model.run;
    Sums counted;
    ByQuantity<double, Quantity::cpu_time> uncounted_s;
    double estimated_flops = 0;
    for (const auto& [record, rank] : run.script_parts) {
        const Sums sums = model.rank_figures.whole_run(record, rank).sums;
        if (sums[Quantity::flops].estimated()) estimated_flops += sums[Quantity::flops].value();
        const double cpu_s = to_seconds(rank.cpu_ns.value_or(rank.time_ns));
        for (const Quantity quantity : run.quantities.of_ranks) {
            if (sums[quantity].known()) counted[quantity] += sums[quantity].as_if_exact();
            if (!sums[quantity].known() || sums[quantity].estimated()) uncounted_s[quantity] += cpu_s;
        }
    }
    model.script_cpu_s = counted[Quantity::cpu_time].value();
    Region& job = model.regions.front();
    const double negligible_s = negligible_script * (job.inclusive[Quantity::cpu_time].value() + model.script_cpu_s);
    for (Sums* sums : {&job.inclusive, &job.exclusive}) {
        for (const Quantity quantity : run.quantities.of_ranks) {
            Figure& figure = (*sums)[quantity];
            if (figure.known())
                figure = (figure + counted[quantity])
                             .estimated_if(uncounted_s[quantity] > negligible_s || run.lacks_scripts_work);
        }
        Figure& flops = (*sums)[Quantity::flops];
        flops = flops.estimated_if(estimated_flops > Tally::tolerable_error * flops.value());
    }
}

}  // namespace jobmeter::merge
