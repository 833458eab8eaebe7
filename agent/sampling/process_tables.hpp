// The agent's view of one marking process's tables. They may hold anything, and change under its eyes.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <span>

#include "agent/sampling/region_tree.hpp"
#include "agent/sampling/thread_cover.hpp"
#include "agent/sampling/window.hpp"
#include "common/os/fd.hpp"
#include "common/protocol/tables.hpp"

namespace jobmeter {

// Counts by kind and name: see "notes" in docs/records.md.
using Notes = std::map<std::pair<std::string, std::string>, std::uint64_t>;

// Times are in ticks, and include nested regions.
struct RegionTotals {
    std::uint64_t calls = 0;
    marker::Ticks time = 0;  // of the longest thread
    marker::Ticks mean_time = 0;
    std::uint64_t threads = 0;
    marker::Ticks covered = 0;  // by any thread; 0 in a rank with only one
    marker::Ticks overlap = 0;  // roughly how much of its time belongs to siblings that other threads had open
    std::uint64_t visits = 0;
    marker::Ticks window = 0, unmeasured = 0, reading = 0;
    std::uint64_t switches = 0;
    std::vector<std::uint64_t> core;
};

// Where the MPI call of a region was made: see marker::CallPlace.
struct CallerKey {
    auto operator<=>(const CallerKey&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads <=>

    RegionId region;
    std::uint64_t inode, address;
    std::string library, function;
};

// What the markers saw of SVE's vector length: see the tables.
struct WatchedVectors {
    marker::Id lengths = 0, marking_workers = 0;
    std::vector<std::uint64_t> core;
    std::uint64_t cpu_ns = 0;
    std::uint64_t unmarked_workers_cpu_ns = 0;  // in processes of which no worker marked
};

struct MarkerTotals {
    std::map<RegionId, RegionTotals> regions;
    marker::Ticks marked = 0, reading = 0;
    Notes notes;
    std::map<CallerKey, marker::Ticks> callers;
    std::uint64_t worker_cpu_ns = 0, worker_switches = 0;
    WatchedVectors vectors;

    // Times add up for a process that ran after this one. One that ran beside it counts as further threads.
    enum class Ran { after, beside };
    void add(const MarkerTotals& other, Ran ran);
};

// What threads did since the last look, in ticks.
struct Movement {
    std::vector<std::pair<RegionId, double>> innermost;  // summed over threads; a region may come more than once
    double longest_thread = 0;
    bool markers_moved = false, is_inside = false;
    Threads threads = Threads::together;
    marker::Ticks left_at = 0;  // when a thread last left all regions
};

// What the markers have read of the core counters in all finished visits to a region.
struct MarkersCounts {
    marker::Ticks window = 0;
    std::vector<std::uint64_t> values;
};

class ProcessTables {
public:
    // Null unless the descriptor is memory of the right size that cannot shrink under the mapping.
    static std::unique_ptr<ProcessTables> map(const Fd& memory);

    // Appends the cache lines that a look goes through, for a process with few threads and regions.
    void list_memory(std::vector<const void*>& lines) const;
    void look(marker::Ticks now, RegionTree& tree, Movement& movement, ThreadCover* cover = nullptr);
    // At the last look.
    bool had_workers() const { return threads_seen_.size() > 1; }

    // By path, and empty once the tables are lost.
    std::vector<RegionId> regions_of_paths(RegionTree& tree);

    // The main thread's innermost. If it has none, the innermost that holds all threads which are in a region.
    RegionId open_region(RegionTree& tree);

    // False unless the window has changed, and nothing is nested in the region.
    bool markers_counts(RegionId region, marker::Ticks known_window, size_t values, MarkersCounts& counts);

    // Whether the markers read the core counters in only some calls.
    bool skips_calls() const { return heading().skips_calls.get(); }
    marker::Id main_path() const { return threads_.front().current.acquire(); }
    struct OwnTime {
        RegionId region;
        double ticks;  // from some origin
    };
    // The main thread's, outside the paths nested in this one. Empty if there are none.
    std::optional<OwnTime> own_time(marker::Id path, marker::Ticks now);

    // `core_now` is the rank's core counters at this moment, or empty if they cannot be read.
    MarkerTotals totals(marker::Ticks now, RegionTree& tree, size_t core_values,
                        std::span<const std::uint64_t> core_now, bool has_ended);

private:
    struct KnownPath {
        RegionId region = no_region;
        marker::Id parent = marker::root_path, name = 0;
    };
    // A background thread's region began under `base`, of which the main thread has left all below `still_open`.
    struct Outliving {
        marker::Id base = marker::root_path, still_open = marker::root_path;
    };
    struct ThreadSeen {
        marker::Id current = 0;
        marker::Ticks left_at = 0;
        Outliving outliving;
    };
    using PageSeen = std::array<std::int64_t, marker::paths_per_page>;

    using Tables = marker::Tables;

    static constexpr const char* unmappable = "the agent could not map them: raise ulimit -v";

    explicit ProcessTables(const Fd& memory);

    // Only what comes before `threads` may be read through it, and only until `threads_` is next used.
    const Tables& heading() const { return *static_cast<const Tables*>(threads_.first_page()); }
    bool learn_paths(RegionTree& tree);
    std::optional<std::string> name_of(marker::Id name);
    marker::Id thread_count() const;
    // Calls visit(page number, the page, its first path, how many of its paths exist).
    template <class Visit>
    void for_each_page(marker::Id thread, Visit visit);
    marker::Id common_ancestor(marker::Id one, marker::Id other) const;
    ThreadSeen state_of(marker::Id thread);
    RegionId move_out(marker::Id thread, marker::Id path, Outliving outliving, marker::Ticks time, RegionTree& tree);
    void look_at_threads(marker::Ticks now, RegionTree& tree, Movement& movement, ThreadCover* cover);
    std::map<RegionId, marker::Ticks> add_thread(marker::Id thread, marker::Ticks now, const RegionTree& tree,
                                                 MarkerTotals& totals);
    void add_core(marker::Ticks now, size_t core_values, std::span<const std::uint64_t> core_now,
                  const std::map<RegionId, marker::Ticks>& main_times, MarkerTotals& totals);
    WatchedVectors watched_vectors(size_t core_values);
    void add_callers(MarkerTotals& totals);
    void add_misuse(bool has_ended, Notes& notes);

    Window<decltype(Tables::threads)> threads_;
    Window<decltype(Tables::pages)> pages_;
    Window<decltype(Tables::paths)> shared_paths_;
    Window<decltype(Tables::names)> names_;
    Window<decltype(Tables::name_bytes)> name_bytes_;
    Window<decltype(Tables::open_visits)> open_visits_;
    Window<decltype(Tables::core)> core_;
    Window<decltype(Tables::call_sites)> call_sites_;
    std::vector<KnownPath> paths_{marker::first_path};
    std::vector<marker::Id> leaf_of_region_;  // its path, or the root if one is nested in it
    std::vector<ThreadSeen> threads_seen_;
    std::vector<std::unique_ptr<PageSeen>> pages_seen_;
    // By thread: the time that belongs to the second region, although the stopwatch of the first has it.
    std::map<marker::Id, std::map<std::pair<RegionId, RegionId>, marker::Ticks>> moved_;
    const char* loss_ = nullptr;  // why the tables are read no more
};

template <class Visit>
void ProcessTables::for_each_page(marker::Id thread, Visit visit) {
    for (size_t first = 0; first < paths_.size(); first += marker::paths_per_page) {
        const marker::Id number = threads_[thread].pages[first / marker::paths_per_page].acquire();
        if (number == 0 || number > marker::max_pages) continue;
        visit(number, pages_[number - 1], first, std::min<size_t>(marker::paths_per_page, paths_.size() - first));
    }
}

}  // namespace jobmeter
