#include "merge/model/vector_lengths.hpp"

#include <fmt/format.h>

#include "common/hardware/cores.hpp"
#include "merge/base/wording.hpp"
#include "merge/model/model.hpp"

namespace jobmeter::merge {

VectorDoubt::VectorDoubt(const Record& record, const Rank& rank) : rank_(rank) {
    if (!rank.core_plan || rank.core.empty()) return;
    size_t value = 0;
    for (const CoreUnit& unit : record.core_plans[*rank.core_plan].units) {
        for (const auto& group : unit.groups) {
            value += 2;
            for (const std::string& event : group) {
                if (event == fixed_flops) fixed_.push_back(value);
                if (event.starts_with(scalable_flops_prefix)) {
                    scalable_.push_back(value);
                    worth_ = flops_per_count(event).value_or(0);
                }
                ++value;
            }
        }
    }
    if (worth_ > 0) highest_worth_ = std::max(worth_, longest_sve_bits(record.machine.processor) / 128.0);
    if (highest_worth_ <= 1) scalable_.clear();
}

// Both events are in one group, so their ratio holds also where groups took turns.
double VectorDoubt::counts_per_flop(std::span<const Count> values) const {
    double counts = 0, flops = 0;
    for (const size_t value : scalable_) counts += to_double(values[value]);
    if (counts == 0) return 0;
    for (const size_t value : fixed_) flops += to_double(values[value]);
    return counts / (flops + worth_ * counts);
}

double VectorDoubt::assumed_in_run(const Figure& flops) const {
    const double unseen = rank_.sve.with_others ? 1 : std::max(1 - rank_.sve.share, 0.0);
    return unseen * counts_per_flop(rank_.core) * flops.value();
}

// The markers looked at the length at both ends of each call that they read.
double VectorDoubt::assumed_in_region(std::span<const Count> values, const Figure& flops) const {
    return rank_.sve.with_others ? counts_per_flop(values) * flops.value() : 0;
}

Figure VectorDoubt::judged(const Figure& flops, double assumed) const {
    if (assumed <= 0) return flops;
    const double too_many = assumed * (worth_ - 1), too_few = assumed * (highest_worth_ - worth_);
    return flops.estimated_if(too_many > Tally::tolerable_error * (flops.value() - too_many) ||
                              too_few > Tally::tolerable_error * (flops.value() + too_few));
}

bool VectorDoubt::deserves_a_warning() const {
    constexpr double least_part = 0.1;  // of its FLOPs
    const double assumed = assumed_in_run(Figure::real(1));
    return assumed > 0 && (rank_.sve.with_others || judged(Figure::real(least_part), assumed).estimated());
}

void add_vector_length_warning(Model& model) {
    const Run& run = model.run;
    std::set<std::string> hosts;
    const auto is_doubted = [&](size_t record, const Rank& rank) {
        if (!VectorDoubt(run.records[record], rank).deserves_a_warning() ||
            !model.rank_figures.whole_run(record, rank).sums[Quantity::flops].known())
            return false;
        hosts.insert(run.records[record].host);
        return true;
    };
    size_t ranks = 0, script_parts = 0;
    for (const RunRank& entry : run.ranks) ranks += is_doubted(entry.record, *entry.rank);
    for (const auto& [record, rank] : run.script_parts) script_parts += is_doubted(record, rank);
    if (hosts.empty()) return;
    const std::string whose = ranks ? counted(ranks, "rank") + (script_parts ? " and the script" : "") : "the script";
    model.warnings.push_back(
        {"vector_length_assumed",
         fmt::format("the SVE vector length is only assumed for work of {}, so FLOPs are estimated where that matters; "
                     "mark a region in each thread that computes, or for ranks of one thread use --mpi",
                     whose),
         {hosts.begin(), hosts.end()}});
}

}  // namespace jobmeter::merge
