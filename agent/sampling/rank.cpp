#include "agent/sampling/rank.hpp"

#include <algorithm>
#include <cerrno>
#include <numeric>
#include <thread>

#include "common/hardware/pmu.hpp"

namespace jobmeter {

Rank::Rank(Kernel& kernel, const CpuSet& socket_cpus, message::RankStarted started, std::vector<Fd> core_counters)
    : kernel_(kernel),
      socket_cpus_(socket_cpus),
      started_(std::move(started)),
      core_counters_(std::move(core_counters)),
      weighed_at_(started_.at) {
    set_cpus(started_.cpus, started_.at);
    const std::vector<size_t> sizes = started_.plan.group_sizes();
    const bool has_empty_group = std::count(sizes.begin(), sizes.end(), 0) > 0;
    if (has_empty_group || std::accumulate(sizes.begin(), sizes.end(), size_t{0}) != core_counters_.size()) {
        core_counters_.clear();
    }
}

void Rank::set_cpus(const CpuSet& cpus, Nanoseconds now) {
    weighted_ns_ += weight_ * (static_cast<double>(now) - static_cast<double>(weighed_at_));
    weighed_at_ = now;
    if (cpus.empty()) return;
    cpus_ = intersection(cpus, socket_cpus_);
    weight_ = static_cast<double>(cpus_.size()) / cpus.size();
}

bool Rank::lives_on_socket(Nanoseconds now) const {
    const auto end = static_cast<double>(ended_ ? ended_->at : now);
    return weight_ > 0 || weighted_ns_ > 0.4 * (end - static_cast<double>(started_.at));
}

void Rank::seen(const message::RankSeen& seen, Nanoseconds now) {
    set_cpus(seen.cpus, now);
    binding_.add(seen.cpus, seen.cpu_time);
    waits_.add_reading(seen.usage);
    last_seen_ = seen;
}

void Rank::end(const message::RankEnded& ended) {
    if (!read_core()) core_values_.clear();
    core_counters_.clear();
    ended_ = ended;
}

int Rank::read_groups(std::vector<std::uint64_t>& values) const {
    if (core_counters_.empty()) return EBADF;
    size_t leader = 0;
    for (const size_t members : started_.plan.group_sizes()) {
        if (const int error = read_group(kernel_, core_counters_[leader].get(), members, values)) return error;
        leader += members;
    }
    return 0;
}

bool Rank::read_core() {
    // The kernel refuses a group, for up to some milliseconds, while threads start or end.
    for (int attempt = 0; attempt <= 50; ++attempt) {
        std::vector<std::uint64_t> values;
        const int error = read_groups(values);
        if (!error) core_values_ = std::move(values);
        if (error != ECHILD) return !error;
        std::this_thread::sleep_for(std::chrono::microseconds(300));
    }
    return false;
}

bool Rank::markers_counts(RegionId region, marker::Ticks known_window, size_t values, MarkersCounts& counts) {
    return sequences_.size() == 1 && sequences_[0].tables &&
           sequences_[0].tables->markers_counts(region, known_window, values, counts);
}

void Rank::process_started(const message::ProcessStarted& process, const Fd& tables) {
    auto sequence =
        std::find_if(sequences_.begin(), sequences_.end(), [](const ProcessSequence& other) { return !other.tables; });
    if (sequence == sequences_.end()) sequence = sequences_.emplace(sequence);
    sequence->number = process.number;
    sequence->pid = process.pid;
    sequence->tables = ProcessTables::map(tables);
    if (!sequence->tables)
        ++sequence->earlier.notes[{"tables_unreadable", "the agent could not map them: raise ulimit -v"}];
}

MarkerTotals Rank::totals_of(ProcessSequence& sequence, marker::Ticks now, RegionTree& tree, bool core_is_fresh,
                             bool has_ended) const {
    std::span<const std::uint64_t> core_now;
    if (core_is_fresh) core_now = core_values_;
    return sequence.tables->totals(now, tree, core_values_.size(), core_now, has_ended);
}

void Rank::process_ended(int number, marker::Ticks at, RegionTree& tree) {
    for (ProcessSequence& sequence : sequences_) {
        if (!sequence.tables || sequence.number != number) continue;
        Movement last;
        if (was_followed || weight_ > 0) sequence.tables->look(at, tree, last, cover_.get());
        movement_.innermost.insert(movement_.innermost.end(), last.innermost.begin(), last.innermost.end());
        movement_.longest_thread += last.longest_thread;
        if (was_followed || weight_ > 0 || started_.at_home) {
            sequence.earlier.add(totals_of(sequence, at, tree, read_core(), true), MarkerTotals::Ran::after);
        }
        sequence.tables.reset();
    }
}

std::vector<int> Rank::live_processes() const {
    std::vector<int> numbers;
    for (const ProcessSequence& sequence : sequences_) {
        if (sequence.tables) numbers.push_back(sequence.number);
    }
    return numbers;
}

RegionId Rank::open_region(std::optional<int> number, RegionTree& tree) const {
    for (const ProcessSequence& sequence : sequences_) {
        if (!sequence.tables || sequence.number != number.value_or(sequence.number)) continue;
        if (const RegionId region = sequence.tables->open_region(tree); region != no_region) return region;
    }
    return no_region;
}

ProcessTables* Rank::tables_of(int number) const {
    const auto found = std::ranges::find(sequences_, number, &ProcessSequence::number);
    return found == sequences_.end() ? nullptr : found->tables.get();
}

void Rank::list_memory(std::vector<const void*>& lines) const {
    lines.insert(lines.end(), {this, &sequences_, &weight_, &waits_, sequences_.data(), movement_.innermost.data()});
    for (const ProcessSequence& sequence : sequences_) {
        if (sequence.tables) sequence.tables->list_memory(lines);
    }
}

void Rank::begin_cover(marker::Ticks now, RegionTree& tree) {
    cover_ = std::make_unique<ThreadCover>();
    const MarkerTotals so_far = all_totals(now, tree, false);
    cover_->begin_with(no_region, static_cast<double>(so_far.marked), tree);
    for (const auto& [region, sums] : so_far.regions) cover_->begin_with(region, static_cast<double>(sums.time), tree);
}

void Rank::look(marker::Ticks now, RegionTree& tree) {
    const size_t first_step = movement_.innermost.size();
    const double earlier = std::exchange(movement_.longest_thread, 0);
    movement_.is_inside = false;
    bool has_several = sequences_.size() > 1;
    for (ProcessSequence& sequence : sequences_) {
        if (!sequence.tables) continue;
        sequence.tables->look(now, tree, movement_, cover_.get());
        has_several |= sequence.tables->had_workers();
    }
    if (cover_) {
        movement_.threads = std::max(movement_.threads, cover_->end_look(static_cast<double>(now - looked_at_)));
    } else if (has_several) {
        begin_cover(now, tree);
    }
    if (const marker::Ticks before = std::exchange(looked_at_, now); before && waits_.is_following()) {
        waits_.add_look(std::span{movement_.innermost}.subspan(first_step),
                        static_cast<double>(now - before) - movement_.longest_thread);
    }
    movement_.longest_thread += earlier;
    was_followed = true;
}

MarkerTotals Rank::all_totals(marker::Ticks now, RegionTree& tree, bool core_is_fresh) {
    MarkerTotals all;
    for (ProcessSequence& sequence : sequences_) {
        MarkerTotals totals = sequence.tables ? totals_of(sequence, now, tree, core_is_fresh, false) : MarkerTotals{};
        totals.add(sequence.earlier, MarkerTotals::Ran::after);
        if (&sequence == &sequences_.front()) {
            all = std::move(totals);
        } else {
            all.add(totals, MarkerTotals::Ran::beside);
        }
    }
    return all;
}

MarkerTotals Rank::totals(marker::Ticks now, RegionTree& tree) {
    MarkerTotals all = all_totals(now, tree, read_core());
    if (!cover_) return all;
    const auto whole = [](double ticks) { return static_cast<marker::Ticks>(std::clamp(ticks, 0.0, 1e18)); };
    all.marked = std::max(all.marked, whole(cover_->covered(no_region)));
    for (auto& [region, sums] : all.regions) {
        sums.covered = whole(cover_->covered(region));
        sums.overlap = whole(cover_->overlap(region));
    }
    return all;
}

}  // namespace jobmeter
