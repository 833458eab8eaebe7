#include "merge/model/conduct.hpp"

#include <algorithm>

#include "merge/model/region_tree.hpp"

namespace jobmeter::merge {
namespace {

// Arm's reference clock is its timer, which is slower than any server's core and says nothing of that.
constexpr double usual_hz = 2e9, fastest_timer_hz = 1.05e9;

bool is_solid(const Figure& figure) { return figure.known() && !figure.estimated(); }

void add_cycles(Conduct& conduct, const RankRegion& region, const CorePlan& plan) {
    const Figure &seconds = region.sums[Quantity::unhalted_seconds], &cycles = region.sums[Quantity::cycles];
    if (!is_solid(seconds) && !is_solid(cycles)) return;
    const double hertz = plan.nominal_hz > fastest_timer_hz ? *plan.nominal_hz : usual_hz;
    conduct.user_ns = 1e9 * (is_solid(seconds) ? seconds.value() : cycles.value() / hertz);
    conduct.user_known_ns = conduct.time_ns;
    if (!is_solid(seconds) || region.on_cpu_ns <= 0) return;
    conduct.timed_user_ns = conduct.user_ns;
    conduct.on_cpu_ns = region.on_cpu_ns;
}

void add_cpu_time(Conduct& conduct, const Rank& rank, bool is_whole_run) {
    if (!rank.cpu_ns) return;
    // What may have run since the last reading counts as user time.
    conduct.user_ns = to_double(*rank.cpu_ns - std::min(*rank.cpu_ns, rank.kernel_ns)) + to_double(rank.cpu_age_ns);
    conduct.user_known_ns = conduct.time_ns;
    conduct.user_is_bound = !is_whole_run;
    if (!is_whole_run) return;
    conduct.timed_user_ns = conduct.user_ns;
    conduct.on_cpu_ns = to_double(*rank.cpu_ns);
}

// A loop that polls does no arithmetic, and its jumps are easy to foresee.
bool may_poll(const Sums& sums) {
    return is_solid(sums[Quantity::flops]) &&
           sums[Quantity::flops].value() < no_flops_per_cycle * sums[Quantity::cycles].value() &&
           sums[Quantity::bad_speculation].value() <= predictable * sums[Quantity::slots].value();
}

}  // namespace

Crowd& Crowd::operator+=(const Crowd& other) {
    return *this = {ranks + other.ranks, sum_ns + other.sum_ns, std::max(longest_ns, other.longest_ns),
                    idle_ns + other.idle_ns, idle_elsewhere + other.idle_elsewhere};
}

Conduct& Conduct::operator+=(const Conduct& other) {
    threads = std::max(threads, other.threads);
    lacks_threads |= other.lacks_threads;
    user_is_bound |= other.user_is_bound;
    for (const auto sum : {&Conduct::longest_thread_ns, &Conduct::mean_thread_ns, &Conduct::covered_ns,
                           &Conduct::share_ns, &Conduct::time_ns, &Conduct::waited_ns, &Conduct::ran_ns,
                           &Conduct::user_ns, &Conduct::user_known_ns, &Conduct::timed_user_ns, &Conduct::on_cpu_ns}) {
        this->*sum += other.*sum;
    }
    for (const auto& [world, crowd] : other.crowds) crowds[world] += crowd;
    return *this;
}

void add_conduct(const Record& record, const Rank& rank, const std::vector<RankRegion>& regions, bool has_cycles,
                 const std::function<Conduct&(unsigned region)>& sum_for) {
    const double whole_ns = to_double(rank.time_ns) + 1;
    std::vector<bool> is_idle;
    double idle_ns = 0;
    for (const RankRegion& region : regions) {
        Conduct conduct{.threads = region.region ? region.threads : 0,
                        .lacks_threads = !rank.thread_rows,
                        .longest_thread_ns = region.longest_thread_ns,
                        .mean_thread_ns = region.mean_thread_ns,
                        .covered_ns = region.covered_ns,
                        .share_ns = region.share_ns,
                        .time_ns = to_double(region.time_ns),
                        .waited_ns = region.waited_ns};
        conduct.ran_ns = to_double(rank.cpu_ns.value_or(0)) * region.share_ns / whole_ns;
        has_cycles ? add_cycles(conduct, region, record.core_plans[*rank.core_plan])
                   : add_cpu_time(conduct, rank, regions.size() == 1);
        // Without counters, a rank that marks its work is taken to wait where it marks nothing.
        is_idle.push_back(is_mpi_call(record.regions[region.region].name) ||
                          conduct.user_ns < little_user_time * conduct.user_known_ns ||
                          (has_cycles ? may_poll(region.sums) : !region.region && regions.size() > 1));
        idle_ns += is_idle.back() ? region.share_ns : 0;
        sum_for(region.region) += conduct;
    }
    for (size_t i = 0; i < regions.size(); ++i) {
        const double own_ns = regions[i].share_ns, own_idle_ns = is_idle[i] ? own_ns : 0;
        sum_for(regions[i].region).crowds[rank.id.world] +=
            {1, own_ns, own_ns, own_idle_ns, own_ns * (idle_ns - own_idle_ns)};
    }
}

}  // namespace jobmeter::merge
