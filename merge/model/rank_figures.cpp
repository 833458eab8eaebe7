#include "merge/model/rank_figures.hpp"

#include <algorithm>

#include "merge/base/metrics.hpp"
#include "merge/model/nested_counts.hpp"
#include "merge/model/usage.hpp"
#include "merge/model/vector_lengths.hpp"
#include "merge/model/visit_quality.hpp"

namespace jobmeter::merge {
namespace {

const CorePlan no_plan;
const Absent no_cpu_time{"the rank ended before its CPU time could be read", "measure a longer run"};
const Absent never_scheduled{"the rank's counters never got onto the hardware",
                             "stop other profilers, set kernel.nmi_watchdog=0, or measure a longer run"};
const Absent stood_still{
    "the rank's counters never advanced", "run `jobmeter doctor` on that host", {}, Cause::stalled};
const Absent detached{
    "the rank's counters were on for under half of its CPU time, as after it runs a setuid or "
    "execute-only program, from which the kernel detaches them",
    "make the program readable, and run it without setuid, setgid or file capabilities"};
const Absent not_read{
    "core counters were not read in the region: only worker threads marked it, or its calls were "
    "too frequent for one to be sampled",
    "mark it on the main thread, around a longer stretch",
    {},
    Cause::unsampled};

// For each group that takes turns on the hardware. Too few are worse than an uncertain remainder.
constexpr uint64_t fewest_spot_reads = 5, firm_spot_reads = 30;
constexpr double firm_spot_coverage = 0.75;  // of the region's own time

bool lost_its_counters(const Rank& rank, const CoreDecoder& decoder) {
    constexpr uint64_t start_up_ns = 50'000'000;  // the wrapper's own, before the counters are on
    if (rank.core.empty() || !rank.cpu_ns) return false;
    const Count enabled_ns = decoder.enabled_ns(rank.core);
    return enabled_ns < *rank.cpu_ns / 2 && *rank.cpu_ns - enabled_ns > start_up_ns;
}

void assume_sve(RankRegion& region, const VectorDoubt& doubt, double counts) {
    region.assumed_sve = counts;
    region.sums[Quantity::flops] = doubt.judged(region.sums[Quantity::flops], counts);
}

// Parents come first.
std::vector<Family> families_of(const Record& record, const Rank& rank, std::vector<RankRegion>& regions) {
    std::vector<Family> families;
    families.reserve(regions.size());
    for (RankRegion& region : regions) families.push_back({region, region.time_ns});
    for (size_t i = 1; i < regions.size(); ++i) {
        // The nearest enclosing region that this rank has a row for; the whole run always has one.
        for (unsigned above = record.regions[regions[i].region].parent;; above = record.regions[above].parent) {
            const auto found = std::ranges::lower_bound(regions, above, {}, &RankRegion::region);
            if (found->region != above) continue;
            Family& family = families[found - regions.begin()];
            family.children.push_back(&regions[i]);
            // In the time of the parent's longest thread, which may itself have had only some of the turns.
            const RankRegion& parent = family.parent;
            const double part = parent.covered_ns > 0 ? parent.longest_thread_ns / parent.covered_ns : 1;
            family.own_ns -=
                std::min(family.own_ns, static_cast<uint64_t>(std::min(part * regions[i].covered_ns, 1e19)));
            break;
        }
    }
    families.front().own_ns = rank.time_ns - std::min(rank.time_ns, rank.marked_ns);
    return families;
}

// Gives the children their parts of the parent's share, and leaves it the rest. They have at most `room_ns` together.
// With `fills_room` they had just that, so their threads took more turns than is known if they come to less.
void divide_share(RankRegion& parent, const std::vector<RankRegion*>& children, double room_ns, bool fills_room) {
    double excess_ns = -room_ns, movable_ns = 0, sum_ns = 0;
    for (RankRegion* child : children) excess_ns += child->covered_ns;
    const auto movable = [&](const RankRegion& child) {
        if (excess_ns > 0) return child.overlap_ns;
        return fills_room ? std::max(child.threads * child.mean_thread_ns - child.covered_ns, 0.0) : 0;
    };
    for (RankRegion* child : children) movable_ns += movable(*child);
    const double moved = movable_ns > 0 ? std::max(excess_ns / movable_ns, -1.0) : 0;
    for (RankRegion* child : children)
        sum_ns += child->share_ns = std::max(child->covered_ns - moved * movable(*child), 0.0);
    if (sum_ns == 0) return;
    // A parent that had to give up some of its time takes as much from each child.
    const double kept = parent.covered_ns > 0 ? parent.share_ns / parent.covered_ns : 0;
    const double factor = std::min(room_ns / sum_ns, 1.0) * kept;
    for (RankRegion* child : children) child->share_ns *= factor;
    parent.share_ns = std::max(parent.share_ns - sum_ns * factor, 0.0);
}

}  // namespace

RankFigures::RankFigures(const Run& run)
    : records_(run.records),
      core_quantities_(run.quantities.of_cores),
      has_cpu_wait_(
          std::ranges::any_of(run.ranks, [](const RunRank& entry) { return entry.rank->cpu_wait.has_value(); })),
      has_usage_(std::ranges::any_of(run.ranks, [](const RunRank& entry) { return entry.rank->usage.has_value(); })),
      lone_process_bytes_(run.ranks.size() == 1 && run.script_parts.empty() ? run.job.largest_process_bytes : 0) {
    Level2 level2;
    for (const Record& record : run.records) {
        for (const CorePlan& plan : record.core_plans) level2 |= level2_of(plan);
    }
    for (const Record& record : run.records) {
        auto& decoders = decoders_.emplace_back();
        for (const CorePlan& plan : record.core_plans) decoders.emplace_back(plan, run.quantities, level2);
        decoders.emplace_back(no_plan, run.quantities, level2);
    }
}

const CoreDecoder& RankFigures::decoder(size_t record, const Rank& rank) const {
    return rank.core_plan ? decoders_[record][*rank.core_plan] : decoders_[record].back();
}

RankRegion RankFigures::whole_run(size_t record, const Rank& rank) const {
    RankRegion run{.time_ns = rank.time_ns};
    Sums& sums = run.sums;
    run.extrapolated = decoder(record, rank).decode(rank.core, sums);

    // Over a whole run, nothing is down to chance and no program gets by without a cycle.
    const auto is_zero = [&](Quantity quantity) { return sums[quantity].known() && sums[quantity].value() == 0; };
    const bool never_cycled = is_zero(Quantity::cycles), no_slots = is_zero(Quantity::slots);
    const bool impossible = !sums[Quantity::backend_bound].estimated() && shares_are_impossible(sums);
    const bool lost = lost_its_counters(rank, decoder(record, rank));
    for (const Quantity quantity : core_quantities_) {
        Figure& figure = sums[quantity];
        if (figure.known() && lost) figure = Figure::missing(detached);
        const bool topdown = is_topdown(quantity);
        const bool may_be_zero =
            quantity == Quantity::flops || quantity == Quantity::single_flops || is_event(quantity);
        const bool stuck = never_cycled || (topdown ? no_slots : !may_be_zero && is_zero(quantity));
        if (figure.why_absent() && figure.why_absent()->cause == Cause::unsampled)
            figure = Figure::missing(never_scheduled);
        if (figure.known() && stuck) figure = Figure::missing(stood_still);
        if (figure.known() && topdown && impossible) figure = Figure::missing(impossible_shares);
    }
    const VectorDoubt doubt(records_[record], rank);
    assume_sve(run, doubt, doubt.assumed_in_run(sums[Quantity::flops]));
    sums[Quantity::time] = Figure::real(to_seconds(rank.time_ns));
    sums[Quantity::cpu_time] =
        rank.cpu_ns ? Figure::real(to_seconds(*rank.cpu_ns)).estimated_if(rank.cpu_age_ns > rank.time_ns / 10)
                    : Figure::missing(no_cpu_time);
    if (has_cpu_wait_) sums[Quantity::cpu_wait] = cpu_wait_of(rank);
    run.covered_ns = run.longest_thread_ns = run.mean_thread_ns = to_double(rank.time_ns);
    if (has_usage_) add_usage(rank, lone_process_bytes_, sums);
    run.on_cpu_ns = to_double(rank.cpu_ns.value_or(0));
    return run;
}

Sums RankFigures::usage(const Rank& rank) const {
    Sums sums;
    sums[Quantity::time] = Figure::real(to_seconds(rank.time_ns));
    add_usage(rank, lone_process_bytes_, sums);
    return sums;
}

void RankFigures::inclusive(size_t record, const Rank& rank, std::vector<RankRegion>& regions) const {
    const std::vector<Count> unpacked = rank.rows.unpack();
    std::vector<RegionRow> rows = region_rows(unpacked);
    std::ranges::sort(rows, {}, &RegionRow::region);
    regions.clear();
    regions.reserve(rows.size() + 1);
    const RankRegion& run = regions.emplace_back(whole_run(record, rank));
    // A thread's counters are enabled while it is on a CPU, so they tell how the rank's CPU time fell.
    const double cpu_per_enabled =
        rank.core.empty() ? 0
                          : std::min(run.on_cpu_ns / (to_double(decoder(record, rank).enabled_ns(rank.core)) + 1), 1.0);
    const std::vector<bool> out_of_step = read_out_of_step(records_[record], rank, rows, decoder(record, rank));
    const VectorDoubt doubt(records_[record], rank);
    for (const RegionRow& row : rows) {
        RankRegion& region = regions.emplace_back();
        region.region = row.region;
        region.calls = row.calls;
        region.time_ns = row.time_ns;
        region.covered_ns = region.longest_thread_ns = region.mean_thread_ns = to_double(row.time_ns);
        region.sums[Quantity::time] = Figure::real(to_seconds(row.time_ns));
        const bool read = row.visits && row.window_ns && !row.values.empty();
        if (read) region.extrapolated = decoder(record, rank).decode(row.values, region.sums) || row.unmeasured_ns;
        const double factor = read ? 1 + to_double(row.unmeasured_ns) / to_double(row.window_ns) : 1;
        if (read) region.on_cpu_ns = cpu_per_enabled * factor * to_double(decoder(record, rank).enabled_ns(row.values));
        const VisitQuality quality = read ? quality_of(rank, row, decoder(record, rank), region.sums) : VisitQuality{};
        for (const Quantity quantity : core_quantities_) {
            Figure& figure = region.sums[quantity];
            // What fails over the whole run is not to be trusted in a part of it.
            if (!run.sums[quantity].known()) {
                figure = run.sums[quantity];
            } else {
                const bool doubtful = quality.is_doubtful || (!out_of_step.empty() && out_of_step[row.region]) ||
                                      (quality.blurs_topdown && is_topdown(quantity));
                figure = read ? figure.scaled(quality.factor).estimated_if(doubtful) : Figure::missing(not_read);
            }
        }
        if (read) assume_sve(region, doubt, doubt.assumed_in_region(row.values, region.sums[Quantity::flops]));
    }
    const auto entered = [&](unsigned as_in_file) -> RankRegion* {
        const auto found = std::ranges::lower_bound(regions, as_in_file + 1, {}, &RankRegion::region);
        return found != regions.end() && found->region == as_in_file + 1 ? &*found : nullptr;
    };
    if (rank.cpu_wait) {
        regions.front().waited_ns = to_double(rank.cpu_wait->unmarked_ns);
        for (const record::WaitRow& row : rank.cpu_wait->regions) {
            if (RankRegion* region = entered(row.region)) region->waited_ns = to_double(row.ns);
        }
    }
    for (const record::TurnsRow& row : rank.turns_rows) {
        if (RankRegion* region = entered(row.region))
            region->covered_ns = std::max(region->covered_ns, to_double(std::min(row.covered_ns, rank.time_ns)));
    }
    if (!rank.core.empty() && !rows.empty()) fit_together(record, rank, regions);
    if (!rank.thread_rows) return;
    for (const record::ThreadRow& row : *rank.thread_rows) {
        RankRegion* region = entered(row.region);
        if (!region) continue;
        region->threads = row.threads;
        region->mean_thread_ns = std::min(to_double(row.mean_ns), region->longest_thread_ns);
        region->overlap_ns = to_double(row.overlap_ns);
    }
}

void RankFigures::fit_together(size_t record, const Rank& rank, std::vector<RankRegion>& regions) const {
    const CoreDecoder& of_rank = decoder(record, rank);
    std::vector<Family> families = families_of(records_[record], rank, regions);
    for (Family& family : families) {
        const Figure& cycles = family.parent.sums[Quantity::cycles];
        if (family.children.empty() || !cycles.known()) continue;
        const auto spots = std::ranges::find(rank.spots, family.parent.region, &record::Spots::region);
        const bool has_spots = spots != rank.spots.end() && spots->time_ns && family.own_ns &&
                               spots->reads >= fewest_spot_reads * of_rank.group_count();
        if (has_spots && !cycles.estimated() && remainder_is_doubtful(family)) {
            Sums& own = *(family.parent.own = std::make_unique<Sums>());
            of_rank.decode(spots->values, own);
            const double coverage = to_double(spots->time_ns) / to_double(family.own_ns);
            const bool is_thin =
                spots->reads < firm_spot_reads * of_rank.group_count() || coverage < firm_spot_coverage;
            const bool is_blurred = spots_are_blurred(rank, of_rank);
            for (const Quantity quantity : core_quantities_) {
                const bool doubtful = is_thin || (is_blurred && is_topdown(quantity));
                own[quantity] = own[quantity].scaled(1 / coverage).estimated_if(doubtful);
            }
        }
        // What was read inside a region that was not must fit too.
        Family known = family;
        for (size_t i = 0; i < known.children.size(); ++i) {
            if (known.children[i]->sums[Quantity::cycles].known()) continue;
            const std::vector<RankRegion*>& below = families[known.children[i] - regions.data()].children;
            known.children.insert(known.children.end(), below.begin(), below.end());
        }
        fit_into_parent(known, core_quantities_);
    }
}

void RankFigures::make_exclusive(const Record& record, const Rank& rank, std::vector<RankRegion>& regions) const {
    regions.front().sums[Quantity::cpu_time] = regions.front().sums[Quantity::cpu_wait] = {};
    regions.front().share_ns = to_double(rank.time_ns);
    const VectorDoubt doubt(record, rank);
    // Parents come first, so their children are still inclusive.
    for (const Family& family : families_of(record, rank, regions)) {
        if (family.children.empty()) continue;
        RankRegion& region = family.parent;
        const bool is_run = &region == &regions.front();
        const double room_ns = is_run ? to_double(std::min(rank.marked_ns, rank.time_ns)) : region.covered_ns;
        divide_share(region, family.children, room_ns, is_run);
        for (const RankRegion* child : family.children) {
            region.assumed_sve -= child->assumed_sve;
            // What an unread child ran is not known, unless it was brief.
            const bool is_lost = child->on_cpu_ns <= 0 && child->time_ns > region.time_ns / 100;
            region.on_cpu_ns = is_lost ? 0 : std::max(region.on_cpu_ns - child->on_cpu_ns, 0.0);
        }
        take_out_children(family, core_quantities_);
        assume_sve(region, doubt, region.assumed_sve);
        region.time_ns = family.own_ns;
        region.sums[Quantity::time] = Figure::real(to_seconds(region.time_ns));
    }
}

}  // namespace jobmeter::merge
