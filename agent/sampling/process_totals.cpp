// What a process's tables hold in all, for a record. process_tables.cpp follows them from sample to sample.
#include <algorithm>
#include <cstring>

#include "agent/sampling/crossed_threads.hpp"
#include "agent/sampling/process_tables.hpp"

namespace jobmeter {

using marker::Id;
using marker::Ticks;

namespace {

constexpr const char* limit_names[marker::limits] = {"name_length", "names", "paths", "depth", "threads", "memory"};

Ticks never_negative(Ticks difference) { return static_cast<std::int64_t>(difference) < 0 ? 0 : difference; }

Notes::key_type note_of_misuse(Id root, const std::string& name) {
    if (root == marker::left_open) return {"region_left_open", name};
    if (!name.starts_with(marker::crossed_threads_prefix)) return {"end_without_begin", name};
    return {"range_crossed_threads", name.substr(std::strlen(marker::crossed_threads_prefix))};
}

// With no room for more call sites, the time of a call that no site has goes to a caller without a name or a library.
void add_unknown_callers(const RegionTree& tree, MarkerTotals& totals) {
    std::map<RegionId, Ticks> known;
    for (const auto& [caller, time] : totals.callers) known[caller.region] += time;
    for (const auto& [region, sums] : totals.regions) {
        const Ticks rest = never_negative(sums.threads * sums.mean_time - known[region]);
        if (rest && tree.at(region).name.starts_with("MPI_")) totals.callers[{region, 0, 0, "", ""}] += rest;
    }
}

void add_threads(RegionTotals& totals, std::uint64_t threads, Ticks mean_time) {
    const Ticks sum = totals.threads * totals.mean_time + threads * mean_time;
    totals.threads += threads;
    totals.mean_time = sum / std::max<std::uint64_t>(totals.threads, 1);
}

// Only one process of a rank reads the core counters at a time, so nothing is counted twice.
void add_watched(WatchedVectors& sum, const WatchedVectors& more) {
    sum.lengths |= more.lengths;
    sum.marking_workers = std::max(sum.marking_workers, more.marking_workers);
    sum.core.resize(std::max(sum.core.size(), more.core.size()));
    for (size_t index = 0; index < more.core.size(); ++index) sum.core[index] += more.core[index];
    sum.cpu_ns += more.cpu_ns;
    sum.unmarked_workers_cpu_ns += more.unmarked_workers_cpu_ns;
}

}  // namespace

void MarkerTotals::add(const MarkerTotals& other, Ran ran) {
    const auto combine = [ran](Ticks& time, Ticks more) {
        time = ran == Ran::after ? time + more : std::max(time, more);
    };
    combine(marked, other.marked);
    reading += other.reading;
    worker_cpu_ns += other.worker_cpu_ns;
    worker_switches += other.worker_switches;
    add_watched(vectors, other.vectors);
    for (const auto& [note, count] : other.notes) notes[note] += count;
    for (const auto& [caller, time] : other.callers) callers[caller] += time;
    for (const auto& [region, more] : other.regions) {
        RegionTotals& totals = regions[region];
        totals.calls += more.calls;
        combine(totals.time, more.time);
        if (ran == Ran::after) {
            totals.mean_time += more.mean_time;
            totals.threads = std::max(totals.threads, more.threads);
        } else {
            add_threads(totals, more.threads, more.mean_time);
        }
        totals.visits += more.visits;
        totals.window += more.window;
        totals.unmeasured += more.unmeasured;
        totals.reading += more.reading;
        totals.switches += more.switches;
        totals.core.resize(std::max(totals.core.size(), more.core.size()));
        for (size_t index = 0; index < more.core.size(); ++index) totals.core[index] += more.core[index];
    }
}

// Returns the thread's time in each region, nested ones included.
std::map<RegionId, Ticks> ProcessTables::add_thread(Id thread, Ticks now, const RegionTree& tree,
                                                    MarkerTotals& totals) {
    std::map<RegionId, Ticks> times;
    for_each_page(thread, [&](Id, const marker::TallyPage& page, size_t first, size_t count) {
        for (size_t index = 0; index < count; ++index) {
            const KnownPath& path = paths_[first + index];
            const std::uint64_t calls = page.calls[index].get();
            const std::int64_t time = std::max<std::int64_t>(page.time[index].at(now), 0);
            if (path.region != no_region && (calls || time)) {
                totals.regions[path.region].calls += calls;
                times[path.region] += time;
            } else if (calls && path.parent != marker::root_path) {
                totals.notes[note_of_misuse(path.parent, name_of(path.name).value_or(""))] += calls;
            }
        }
    });
    if (const auto moved = moved_.find(thread); moved != moved_.end()) {
        for (const auto& [regions, time] : moved->second) times[regions.second] += time;
        for (const auto& [regions, time] : moved->second)
            times[regions.first] = never_negative(times[regions.first] - time);
    }
    // Parents have lower numbers, so walking down the numbers reaches each after all its children.
    Ticks marked = 0;
    for (auto entry = times.rbegin(); entry != times.rend(); ++entry) {
        const auto [region, time] = *entry;
        RegionTotals& sums = totals.regions[region];
        sums.time = std::max(sums.time, time);
        add_threads(sums, 1, time);
        // A region that only the main thread entered keeps the main thread's time.
        const auto parent = times.find(tree.at(region).parent);
        (parent == times.end() ? marked : parent->second) += time;
    }
    totals.marked = std::max(totals.marked, marked);
    return times;
}

void ProcessTables::add_core(Ticks now, size_t core_values, std::span<const std::uint64_t> core_now,
                             const std::map<RegionId, Ticks>& main_times, MarkerTotals& totals) {
    std::map<RegionId, RegionTotals> measured;  // `time` is what the visits covered
    const auto entry_for = [&](Id path) -> RegionTotals* {
        if (path >= paths_.size() || paths_[path].region == no_region) return nullptr;
        RegionTotals& entry = measured[paths_[path].region];
        entry.core.resize(core_values);
        return &entry;
    };
    // A process that died in an update stays in it, so the last attempt counts as it is.
    for (int attempt = 0; attempt < 5; ++attempt) {
        measured.clear();
        const std::uint64_t sequence = heading().core_sequence.acquire();
        if (sequence == 0) return;
        for (Id path = marker::first_path; path < std::min<size_t>(paths_.size(), marker::max_paths); ++path) {
            const marker::CoreSums& sums = core_[path];
            RegionTotals* entry = sums.visits.get() ? entry_for(path) : nullptr;
            if (!entry) continue;
            entry->visits += sums.visits.get();
            entry->window += sums.window.get();
            entry->time += sums.covered.get();
            entry->switches += sums.switches.get();
            for (size_t index = 0; index < core_values; ++index) entry->core[index] += sums.values[index].get();
        }
        for (const marker::OpenVisit& visit : open_visits_.first(std::extent_v<decltype(Tables::open_visits)>)) {
            // One that began after `core_now` was read has nothing to add yet.
            const bool has_run = !core_now.empty() && visit.read_at.get() < now;
            RegionTotals* entry = has_run ? entry_for(visit.path.get()) : nullptr;
            if (!entry) continue;
            ++entry->visits;
            entry->window += never_negative(now - visit.read_at.get());
            entry->time += never_negative(now - visit.began.get());
            for (size_t index = 0; index < core_values; ++index) {
                entry->core[index] += never_negative(core_now[index] - visit.values[index].get());
            }
        }
        std::atomic_thread_fence(std::memory_order_acquire);
        if (sequence % 2 == 0 && sequence == heading().core_sequence.get()) break;
    }
    for (const auto& [region, time] : main_times) {
        RegionTotals& entry = measured[region];
        RegionTotals& into = totals.regions[region];
        into.visits = entry.visits;
        into.window = entry.window;
        into.reading = never_negative(entry.time - entry.window);
        into.switches = entry.switches;
        into.unmeasured = never_negative(time - entry.time);
        into.core = std::move(entry.core);
    }
}

WatchedVectors ProcessTables::watched_vectors(size_t core_values) {
    WatchedVectors watched{heading().vector_lengths.get(), thread_count() - 1};
    if (!watched.lengths || core_values > marker::max_values) return {};
    watched.cpu_ns = heading().watched_cpu_ns.get();
    if (!watched.marking_workers) watched.unmarked_workers_cpu_ns = heading().worker_cpu_ns.get();
    watched.core.resize(core_values);
    for (size_t index = 0; index < core_values; ++index)
        watched.core[index] = core_[marker::root_path].values[index].get();
    return watched;
}

void ProcessTables::add_callers(MarkerTotals& totals) {
    const auto text_in = [](const auto& bytes) { return std::string(bytes, strnlen(bytes, sizeof bytes)); };
    for (const marker::CallSite& site :
         call_sites_.first(std::min(heading().call_site_count.get(), marker::max_call_sites))) {
        const Id path = site.path.acquire();
        if (path >= paths_.size() || paths_[path].region == no_region) continue;
        const std::string file = text_in(site.place.file);
        totals.callers[{paths_[path].region, site.place.inode, site.place.address, file.substr(file.rfind('/') + 1),
                        text_in(site.place.function)}] += site.time.get();
    }
}

void ProcessTables::add_misuse(bool has_ended, Notes& notes) {
    if (const auto count = heading().null_names.get()) notes[{"null_name", ""}] += count;
    for (Id limit = 0; limit < marker::limits; ++limit) {
        if (const auto count = heading().limits_reached[limit].get())
            notes[{"limit_reached", limit_names[limit]}] += count;
    }
    if (!has_ended) return;
    if (!heading().attached.get()) ++notes[{"tables_unreadable", "a process could not map them: raise ulimit -v"}];
    for (Id thread = 0, threads = thread_count(); thread < threads; ++thread) {
        const Id base = threads_[thread].base.get();
        Id path = threads_[thread].current.get();
        for (Id depth = 0;
             depth <= marker::max_depth && path >= marker::first_path && path < paths_.size() && path != base;
             ++depth, path = paths_[path].parent) {
            ++notes[{"region_left_open", name_of(paths_[path].name).value_or("")}];
        }
    }
}

MarkerTotals ProcessTables::totals(Ticks now, RegionTree& tree, size_t core_values,
                                   std::span<const std::uint64_t> core_now, bool has_ended) {
    try {
        if (learn_paths(tree)) {
            MarkerTotals totals;
            const auto main_times = add_thread(marker::main_thread, now, tree, totals);
            for (Id thread = marker::main_thread + 1, threads = thread_count(); thread < threads; ++thread) {
                add_thread(thread, now, tree, totals);
            }
            if (core_values > 0 && core_values <= marker::max_values)
                add_core(now, core_values, core_now, main_times, totals);
            add_callers(totals);
            if (heading().call_site_count.get() >= marker::max_call_sites) add_unknown_callers(tree, totals);
            add_misuse(has_ended, totals.notes);
            totals.reading = heading().reading_time.get();
            totals.worker_cpu_ns = heading().worker_cpu_ns.get();
            totals.worker_switches = heading().worker_switches.get();
            totals.vectors = watched_vectors(core_values);
            return totals;
        }
    } catch (const CannotMap&) {
        loss_ = unmappable;
    }
    return {.notes = {{{"tables_unreadable", loss_}, 1}}};
}

}  // namespace jobmeter
