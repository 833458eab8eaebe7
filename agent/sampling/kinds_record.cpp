#include "agent/sampling/kinds_record.hpp"

namespace jobmeter {
namespace {

// Pairs each kind with the longest kind of another region that has its pace, if that one is longer.
std::vector<record::Likeness> alike_kinds(const std::vector<Kinds::Kind>& kinds, const std::vector<double>& seconds,
                                          bool counts_misses) {
    // Without misses, different codes often have nearly one pace, unless their FLOPs must agree too.
    const double most_distance = counts_misses ? 0.08 : 0.04, least_flops_per_s = counts_misses ? 0 : 1e7;
    std::vector<unsigned> longest_first;
    for (unsigned kind = 0; kind < kinds.size(); ++kind) {
        if (kinds[kind].is_seen() && seconds[kind] > 0 && kinds[kind].pace->per_s[Pace::flops] >= least_flops_per_s)
            longest_first.push_back(kind);
    }
    std::ranges::stable_sort(longest_first, std::greater{}, [&](unsigned kind) { return seconds[kind]; });
    std::vector<record::Likeness> pairs;
    for (size_t shorter = 1; shorter < longest_first.size(); ++shorter) {
        for (size_t longer = 0; longer < shorter; ++longer) {
            const auto [low, high] = std::minmax(longest_first[longer], longest_first[shorter]);
            const double apart = distance(*kinds[low].pace, *kinds[high].pace);
            if (kinds[low].column == kinds[high].column || apart > most_distance) continue;
            pairs.push_back({low, high, apart});
            break;
        }
    }
    return pairs;
}

}  // namespace

void add_kinds(const PaceReader& paces, const std::vector<CounterInfo>& counters, record::Record& record) {
    if (!paces.kinds().knows_any()) return;
    const Kinds::Totals totals = paces.kinds().totals();
    std::vector<SplitSums::Column> columns = totals.sums.columns();
    columns.resize(paces.kinds().all().size());

    record::Kinds& kinds = record.split.kinds.emplace(record::Kinds{.doubt = totals.doubt});
    kinds.doubt.resize(columns.size());
    for (const Kinds::Kind& kind : paces.kinds().all()) kinds.columns.push_back(kind.column);
    for (SplitSums::Column& column : columns) {
        kinds.seconds.push_back(column.seconds);
        kinds.own.push_back(column.own);
        column.shares.resize(counters.size());
    }
    kinds.alike = alike_kinds(paces.kinds().all(), kinds.seconds, paces.counts_misses());
    for (const auto& [low, high, mixed] : totals.sums.pairs())
        kinds.mixed.push_back({static_cast<unsigned>(low), static_cast<unsigned>(high), mixed});

    for (size_t index = 0; index < counters.size(); ++index) {
        if (!counters[index].is_counting) continue;
        record::Counter& counter = record.counters.at(counters[index].name);
        for (const SplitSums::Column& column : columns) counter.kind_shares.push_back(column.shares[index]);
        std::vector<MissShares::Share> shares = totals.by_misses.of_counter(index);
        if (!paces.counts_misses() || shares.empty()) continue;
        shares.resize(record.split.seconds.size());
        for (const auto& [amount, error] : shares) {
            counter.by_misses.push_back(amount);
            counter.error_by_misses.push_back(error);
        }
    }
}

}  // namespace jobmeter
