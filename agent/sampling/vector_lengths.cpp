#include "agent/sampling/vector_lengths.hpp"

#include <algorithm>
#include <bit>

#include "common/hardware/cores.hpp"

namespace jobmeter {
namespace {

// The counters are the whole rank's, so they also have the work of threads and processes that no marker looked at.
bool others_worked(const MarkerTotals& totals, const message::RankSeen& rank) {
    constexpr double negligible_share = 0.05, negligible_ns = 10 * millisecond;
    const WatchedVectors& watched = totals.vectors;
    const auto on_cpu_ns = static_cast<double>(watched.core.front());  // a group is enabled while any thread runs
    const double all_ns = rank.cpu_time < 0 ? on_cpu_ns : std::min(on_cpu_ns, static_cast<double>(rank.cpu_time));
    const double processes_ns = std::max(all_ns - static_cast<double>(watched.cpu_ns), 0.0);
    const bool some_do_not_mark = rank.usage.busy_threads > std::int64_t{watched.marking_workers} + 1;
    const auto threads_ns =
        static_cast<double>(some_do_not_mark ? totals.worker_cpu_ns : watched.unmarked_workers_cpu_ns);
    return processes_ns + threads_ns > negligible_share * on_cpu_ns + negligible_ns;
}

}  // namespace

CorePlan at_vector_lengths(CorePlan plan, std::uint32_t seen) {
    if (seen == 0) return plan;
    const int worth = std::has_single_bit(seen) ? std::countr_zero(seen) : 0;
    for (CorePlan::Unit& unit : plan.units) {
        for (std::vector<std::string>& group : unit.groups) {
            for (std::string& event : group) {
                if (event.starts_with(scalable_flops_prefix))
                    event = std::string(scalable_flops_prefix) + std::to_string(worth);
            }
        }
    }
    return plan;
}

record::SveSeen sve_seen(const CorePlan& plan, std::span<const std::uint64_t> core, const MarkerTotals& totals,
                         const message::RankSeen& rank) {
    const std::vector<std::uint64_t>& watched = totals.vectors.core;
    if (watched.size() != core.size()) return {};
    double all = 0, seen = 0;
    size_t value = 0;
    for (const CorePlan::Unit& unit : plan.units) {
        for (const std::vector<std::string>& group : unit.groups) {
            value += 2;
            for (const std::string& event : group) {
                if (value < core.size() && event.starts_with(scalable_flops_prefix)) {
                    all += static_cast<double>(core[value]);
                    seen += static_cast<double>(watched[value]);
                }
                ++value;
            }
        }
    }
    return all > 0 ? record::SveSeen{std::min(seen / all, 1.0), others_worked(totals, rank)} : record::SveSeen{};
}

}  // namespace jobmeter
