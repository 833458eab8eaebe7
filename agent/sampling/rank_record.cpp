#include "agent/sampling/rank_record.hpp"

#include "agent/sampling/vector_lengths.hpp"

namespace jobmeter {
namespace {

record::CpuWait wait_of(const WaitSplit& waits, const message::Usage& usage, double end) {
    record::CpuWait wait{whole_ns(usage.cpu_wait), whole_ns(end - usage.at)};
    wait.ran_ns = whole_ns(usage.ran);
    for (const auto& [region, ns] : waits.waited_ns()) {
        if (region == no_region) {
            wait.unmarked_ns = whole_ns(ns);
        } else if (ns >= millisecond) {
            wait.regions.push_back({static_cast<unsigned>(region), whole_ns(ns)});
        }
    }
    return wait;
}

// The markers read the core counters by system calls, which the kernel takes for the program's own I/O.
double bytes_read_by_markers(const Rank& rank, const MarkerTotals& totals) {
    const size_t words = rank.core_values().size() + rank.started().plan.group_sizes().size();
    double visits = 0;
    for (const auto& [region, sums] : totals.regions) visits += static_cast<double>(sums.visits);
    return 2 * visits * static_cast<double>(words * sizeof(std::uint64_t));
}

record::Usage usage_of(const Rank& rank, const MarkerTotals& totals) {
    const message::Usage& seen = rank.last_seen().usage;
    const auto count = [](int number) { return static_cast<unsigned>(std::max(number, 0)); };
    const auto bytes = [](std::int64_t amount, double less = 0) {
        return amount < 0 ? std::nullopt : std::optional{whole_ns(static_cast<double>(amount) - less)};
    };
    return {.cpus = list_text(rank.usual_cpus()),
            .threads = count(seen.threads),
            .busy_threads = count(seen.busy_threads),
            .busy_cpus = count(seen.busy_cpus),
            .max_rss_bytes = bytes(seen.max_rss),
            .io_read_bytes = bytes(seen.io_read, bytes_read_by_markers(rank, totals)),
            .io_write_bytes = bytes(seen.io_write),
            .rough_memory = seen.rough_memory,
            .rough_io = seen.rough_io};
}

bool is_inside_a_region(const Rank& rank, const MarkerTotals& totals) {
    if (const ProcessTables* tables = rank.reading_tables()) return tables->main_path() != marker::root_path;
    return std::ranges::any_of(totals.notes, [](const auto& note) { return note.first.first == "region_left_open"; });
}

}  // namespace

record::PackedCounts RankRecorder::region_rows() const {
    const size_t core_values = rank_.core_values().size();
    std::vector<record::Count> cells;
    for (const auto& [region, sums] : totals_.regions) {
        const size_t length_at = cells.size();
        cells.insert(cells.end(), {0, static_cast<unsigned>(region), sums.calls, whole_ns(in_ns(sums.time))});
        if (sums.visits && core_values && sums.core.size() == core_values) {
            cells.insert(cells.end(), {sums.visits, whole_ns(in_ns(sums.window)), whole_ns(in_ns(sums.unmeasured))});
            cells.insert(cells.end(), sums.core.begin(), sums.core.end());
        }
        cells[length_at] = cells.size() - length_at - 1;
    }
    return record::PackedCounts{cells};
}

std::vector<record::ThreadRow> RankRecorder::thread_rows() const {
    std::vector<record::ThreadRow> rows;
    for (const auto& [region, sums] : totals_.regions) {
        if (sums.threads < 2 && !sums.overlap) continue;
        rows.push_back({static_cast<unsigned>(region), static_cast<unsigned>(sums.threads),
                        whole_ns(in_ns(sums.mean_time)), whole_ns(in_ns(std::min(sums.overlap, sums.time)))});
    }
    return rows;
}

std::vector<record::TurnsRow> RankRecorder::turns_rows() const {
    std::vector<record::TurnsRow> rows;
    for (const auto& [region, sums] : totals_.regions) {
        if (sums.threads > 1 && sums.covered > sums.time + sums.time / 100)
            rows.push_back({static_cast<unsigned>(region), whole_ns(in_ns(sums.covered))});
    }
    return rows;
}

std::optional<record::WorkerThreads> RankRecorder::workers(const FractionResets& resets, std::uint64_t time_ns) const {
    const std::uint64_t of_others = resets.other_processes_cpu_time(rank_);
    if (!record::workers_matter(totals_.worker_cpu_ns, time_ns) && !of_others) return std::nullopt;
    const auto in_range = [](std::uint64_t count) { return whole_ns(static_cast<double>(count)); };
    record::WorkerThreads workers{in_range(totals_.worker_cpu_ns), in_range(totals_.worker_switches),
                                  resets.interval_of(rank_)};
    workers.other_processes_cpu_ns = of_others;
    for (const auto& [region, sums] : totals_.regions) {
        if (!sums.visits) continue;
        workers.regions.push_back(
            {static_cast<unsigned>(region + 1), whole_ns(in_ns(sums.reading)), in_range(sums.switches)});
    }
    return workers;
}

record::Rank RankRecorder::entry(Nanoseconds now, double marker_pair_ns) const {
    const message::RankStarted& started = rank_.started();
    const auto end = static_cast<double>(rank_.ended() ? rank_.ended()->at : now);
    const message::RankSeen& seen = rank_.last_seen();
    const std::vector<std::uint64_t> core = deduction_.own_counts(rank_.core_values());
    double calls = 0;
    for (const auto& [region, sums] : totals_.regions) calls += static_cast<double>(sums.calls);
    record::Rank entry{.provisional = started.world.provisional,
                       .ended = rank_.ended().has_value(),
                       .start_ns = whole_ns(started.at),
                       .time_ns = whole_ns(end - started.at - deduction_.suspended()),
                       .marked_ns = whole_ns(in_ns(totals_.marked)),
                       .marker_ns = whole_ns(calls * marker_pair_ns + in_ns(totals_.reading)),
                       .core = {core.begin(), core.end()},
                       .rows = region_rows(),
                       .thread_rows = thread_rows(),
                       .turns_rows = turns_rows(),
                       .kernel_ns = whole_ns(seen.usage.kernel_time)};
    if (seen.usage.cpu_wait >= 0) entry.cpu_wait = wait_of(rank_.waits(), seen.usage, end);
    if (rank_.ended() && rank_.ended()->exit_status >= 0) entry.exit_status = rank_.ended()->exit_status;
    if (const auto ending = rank_.ending.result()) {
        entry.ending = {whole_ns(ending->at), static_cast<unsigned>(std::clamp(ending->signal, 0, 127)),
                        ending->region == no_region ? 0 : static_cast<unsigned>(ending->region) + 1};
    }
    if (seen.cpu_time >= 0) {
        entry.cpu_ns = seen.cpu_time;
        entry.cpu_age_ns = whole_ns(end - seen.cpu_time_at);
    }
    entry.usage = usage_of(rank_, totals_);
    entry.sve = sve_seen(started.plan, core, totals_, seen);
    // No marker has looked at the end of a region that is still open, or in which the program died.
    entry.sve.with_others |= totals_.vectors.lengths && entry.sve.share < 0.99 && is_inside_a_region(rank_, totals_);
    return entry;
}

}  // namespace jobmeter
