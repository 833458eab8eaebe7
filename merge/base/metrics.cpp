#include "merge/base/metrics.hpp"

#include <algorithm>
#include <stdexcept>

namespace jobmeter::merge {

const Absent impossible_shares{
    "a top-down share came out far outside 0 to 1, so the counts do not fit this core's formula",
    "measure a longer stretch; if it stays, report it with the output of `jobmeter doctor`"};

namespace {

using Q = Quantity;
using K = MetricKind;

const Absent no_time{"no time was spent there", "mark a longer stretch of the program"};
const Absent no_cycles{"the cores did no work there", "mark a longer stretch of the program"};
const Absent no_traffic{"no memory traffic fell there", "mark a longer stretch of the program"};

// Rounding in the hardware and groups that take turns move a share by a little. More is an error, which clamping
// would hide.
constexpr double share_noise = 0.02, share_limit = 0.1;

Figure share_of_slots(const Figure& part, const Sums& sums) {
    const Figure share = ratio(part, sums[Q::slots], no_cycles);
    if (!share.known()) return share;
    const double clamped = std::clamp(share.value(), 0.0, 1.0), excess = std::abs(share.value() - clamped);
    if (excess > share_limit || shares_are_impossible(sums)) return Figure::missing(impossible_shares);
    return Figure::real(clamped).estimated_if(share.estimated() || excess > share_noise);
}

template <Q part>
Figure share(const Sums& sums) {
    return share_of_slots(sums[part], sums);
}

template <Q parent, Q sibling>
Figure other_share(const Sums& sums) {
    return share_of_slots(sums[parent] - sums[sibling], sums);
}

template <Q above, Q below, const Absent& if_zero>
Figure quotient(const Sums& sums) {
    return ratio(sums[above], sums[below], if_zero);
}

template <Q sum>
Figure per_second(const Sums& sums) {
    return ratio(sums[sum], sums[Q::time], no_time);
}

Figure imbalance(const Sums& sums) {
    const Figure excess = sums[Q::time_max] - sums[Q::time];
    return excess.known() && excess.value() <= 0 ? Figure::real(0) : ratio(excess, sums[Q::time], no_time);
}

Figure power_limited(const Sums& sums) {
    return sums[Q::power_limited] * ratio(sums[Q::time], sums[Q::socket_seconds], no_time);
}

constexpr std::nullopt_t derived = std::nullopt;

constexpr Metric metric_table[] = {
    {"time_s", "s", K::time, "time", "mean over ranks; of the job, the longest socket's", Q::time},
    {"time_min_s", "s", K::time, "", "shortest time of a rank", Q::time_min},
    {"time_min_rank", "", K::index, "", "the rank of time_min_s", Q::time_min_rank},
    {"time_min_world", "", K::index, "", "the world of time_min_rank", Q::time_min_world},
    {"time_max_s", "s", K::time, "", "longest time of a rank", Q::time_max},
    {"time_max_rank", "", K::index, "", "the rank of time_max_s", Q::time_max_rank},
    {"time_max_world", "", K::index, "", "the world of time_max_rank", Q::time_max_world},
    {"imbalance", "", K::ratio, "", "time_max_s / time_s - 1", derived, imbalance},
    {"cpu_time_s", "s", K::sum, "CPU time", "user and system time of ranks, threads and children", Q::cpu_time},

    {"package_energy_j", "J", K::sum, "package energy", "count x scale", Q::package_energy},
    {"package_power_w", "W", K::rate, "", "package_energy_j / time_s", derived, per_second<Q::package_energy>},
    {"dram_energy_j", "J", K::sum, "DRAM energy", "count x scale", Q::dram_energy},
    {"dram_power_w", "W", K::rate, "", "dram_energy_j / time_s", derived, per_second<Q::dram_energy>},
    {"core_energy_j", "J", K::sum, "core energy", "count x scale", Q::core_energy},
    {"power_limited_s", "s", K::time, "power-limited time", "time_s x limited seconds / seconds of the sockets",
     derived, power_limited},

    {"memory_read_bytes", "B", K::sum, "memory reads", "count x scale", Q::memory_read},
    {"memory_write_bytes", "B", K::sum, "memory writes", "count x scale", Q::memory_write},
    {"memory_bytes", "B", K::sum, "memory bandwidth", "reads + writes", Q::memory},
    {"memory_bandwidth_bytes_per_s", "B/s", K::rate, "", "memory_bytes / time_s", derived, per_second<Q::memory>},
    {"hbm_read_bytes", "B", K::sum, "HBM traffic", "count x scale", Q::hbm_read},
    {"hbm_write_bytes", "B", K::sum, "HBM traffic", "count x scale", Q::hbm_write},
    {"mesh_up_bytes", "B", K::sum, "mesh traffic", "bytes x links crossed upwards", Q::mesh_up},
    {"mesh_down_bytes", "B", K::sum, "mesh traffic", "bytes x links crossed downwards", Q::mesh_down},
    {"mesh_left_bytes", "B", K::sum, "mesh traffic", "bytes x links crossed leftwards", Q::mesh_left},
    {"mesh_right_bytes", "B", K::sum, "mesh traffic", "bytes x links crossed rightwards", Q::mesh_right},
    {"uncore_frequency_hz", "Hz", K::ratio, "uncore frequency", "uncore clocks / seconds of the sockets with ranks",
     derived, quotient<Q::uncore_clock, Q::uncore_seconds, no_time>},

    {"cycles", "", K::sum, "cycles", "unhalted core cycles", Q::cycles},
    {"instructions", "", K::sum, "instructions", "instructions retired", Q::instructions},
    {"ipc", "", K::ratio, "", "instructions / cycles", derived, quotient<Q::instructions, Q::cycles, no_cycles>},
    {"core_frequency_hz", "Hz", K::ratio, "core frequency", "nominal_hz x cycles / ref_cycles", derived,
     quotient<Q::cycles, Q::unhalted_seconds, no_cycles>},
    {"flops", "", K::sum, "FLOPs", "sum of N x flops_N", Q::flops},
    {"flops_per_s", "1/s", K::rate, "", "flops / time_s", derived, per_second<Q::flops>},
    {"flops_per_byte", "1/B", K::ratio, "", "flops / memory_bytes", derived, quotient<Q::flops, Q::memory, no_traffic>},

    {"tma_retiring", "", K::share, "top-down", "retiring slots / slots", derived, share<Q::retiring>},
    {"tma_bad_speculation", "", K::share, "top-down", "wasted slots / slots", derived, share<Q::bad_speculation>},
    {"tma_frontend_bound", "", K::share, "top-down", "slots left unfed / slots", derived, share<Q::frontend_bound>},
    {"tma_backend_bound", "", K::share, "top-down", "slots stalled / slots", derived, share<Q::backend_bound>},
    {"tma_smt_contention", "", K::share, "", "slots of the sibling / slots", derived, share<Q::smt_contention>},
    {"tma_heavy_operations", "", K::share, "", "slots of heavy operations / slots", derived,
     share<Q::heavy_operations>},
    {"tma_light_operations", "", K::share, "", "tma_retiring - tma_heavy_operations", derived,
     other_share<Q::retiring, Q::heavy_operations>},
    {"tma_branch_mispredicts", "", K::share, "", "slots lost to wrong branches / slots", derived,
     share<Q::branch_mispredicts>},
    {"tma_machine_clears", "", K::share, "", "tma_bad_speculation - tma_branch_mispredicts", derived,
     other_share<Q::bad_speculation, Q::branch_mispredicts>},
    {"tma_fetch_latency", "", K::share, "", "slots waiting for a fetch / slots", derived, share<Q::fetch_latency>},
    {"tma_fetch_bandwidth", "", K::share, "", "tma_frontend_bound - tma_fetch_latency", derived,
     other_share<Q::frontend_bound, Q::fetch_latency>},
    {"tma_memory_bound", "", K::share, "top-down level 2", "slots waiting for memory / slots", derived,
     share<Q::memory_bound>},
    {"tma_core_bound", "", K::share, "", "tma_backend_bound - tma_memory_bound", derived,
     other_share<Q::backend_bound, Q::memory_bound>},
};

}  // namespace

std::span<const Metric> built_in_metrics() { return metric_table; }

std::vector<Metric> metrics_of_run(const Quantities& quantities) {
    std::vector<Metric> metrics{std::begin(metric_table), std::end(metric_table)};
    for (size_t i = 0; i < quantities.further.size(); ++i) {
        const auto& [name, unit, metric] = quantities.further[i];
        const std::string_view formula = name.starts_with(record::event_prefix) ? event_formula : "count x scale";
        metrics.push_back({metric, unit, K::sum, metric, formula, event_quantity(i)});
    }
    return metrics;
}

const Metric& metric_named(std::string_view name) {
    const auto* found = std::ranges::find(metric_table, name, &Metric::name);
    if (found == std::end(metric_table)) throw std::logic_error("no metric is called " + std::string{name});
    return *found;
}

bool names_a_metric_or_column(std::string_view name) {
    constexpr std::string_view columns[] = {"region", "calls", "ranks", "depth",  "estimated",
                                            "rank",   "host",  "world", "socket", "start_s"};
    return name.starts_with(exclusive_prefix) || std::ranges::count(columns, name) > 0 ||
           std::ranges::count(built_in_metrics(), name, &Metric::name) > 0;
}

std::string_view name_of(MetricKind kind) {
    constexpr std::string_view names[] = {"sum", "time", "rate", "ratio", "share", "index"};
    return names[static_cast<size_t>(kind)];
}

bool shares_are_impossible(const Sums& sums) {
    const double slots = sums[Q::slots].value();
    return std::ranges::any_of(level1_quantities, [&](Q part) {
        const double value = sums[part].value();
        return value < -share_limit * slots || value > (1 + share_limit) * slots;
    });
}

}  // namespace jobmeter::merge
