#include "agent/sampling/process_tables.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>

namespace jobmeter {

using marker::Id;
using marker::Ticks;

namespace {

constexpr const char* overwritten = "the program wrote over them";

static_assert(offsetof(marker::Tables, threads) < 4096, "the heading is read through the threads' window");

}  // namespace

std::unique_ptr<ProcessTables> ProcessTables::map(const Fd& memory) {
    const int seals = fcntl(memory.get(), F_GET_SEALS);
    struct stat status {};
    struct statfs kind {};
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(memory.get(), &status) != 0 ||
        status.st_size != sizeof(marker::Tables) || fstatfs(memory.get(), &kind) != 0 || kind.f_type != TMPFS_MAGIC) {
        return nullptr;
    }
    try {
        return std::unique_ptr<ProcessTables>(new ProcessTables(memory));
    } catch (const CannotMap&) {
        return nullptr;
    }
}

ProcessTables::ProcessTables(const Fd& memory)
    : threads_(memory, offsetof(Tables, threads)),
      pages_(memory, offsetof(Tables, pages)),
      shared_paths_(memory, offsetof(Tables, paths)),
      names_(memory, offsetof(Tables, names)),
      name_bytes_(memory, offsetof(Tables, name_bytes)),
      open_visits_(memory, offsetof(Tables, open_visits)),
      core_(memory, offsetof(Tables, core)),
      call_sites_(memory, offsetof(Tables, call_sites)) {}

std::optional<std::string> ProcessTables::name_of(Id name) {
    if (name == marker::overflow_name) return overflow_region;
    if (name >= std::extent_v<decltype(Tables::names)>) return std::nullopt;
    const size_t offset = names_[name].offset.get(), length = names_[name].length.get();
    if (length > marker::max_name_length || offset + length > marker::max_name_bytes) return std::nullopt;
    return std::string(name_bytes_.first(offset + length).data() + offset, length);
}

bool ProcessTables::learn_paths(RegionTree& tree) {
    const size_t count = size_t{marker::first_path} + heading().path_count.acquire();
    if (count > marker::path_capacity || count < paths_.size()) loss_ = overwritten;
    while (!loss_ && paths_.size() < count) {
        const marker::Path& shared = shared_paths_[paths_.size()];
        KnownPath path{.parent = shared.parent.get(), .name = shared.name.get()};
        auto name = name_of(path.name);
        const bool is_misuse = path.parent == marker::unmatched_ends || path.parent == marker::left_open;
        if (!name || path.parent >= paths_.size()) loss_ = overwritten;
        if (loss_) break;
        if (!is_misuse) path.region = tree.child(paths_[path.parent].region, std::move(*name));
        paths_.push_back(path);
        if (path.region == no_region) continue;
        leaf_of_region_.resize(std::max<size_t>(leaf_of_region_.size(), path.region + 1), marker::root_path);
        leaf_of_region_[path.region] = paths_.size() - 1;
        if (const RegionId parent = paths_[path.parent].region; parent != no_region)
            leaf_of_region_[parent] = marker::root_path;
    }
    return !loss_;
}

std::vector<RegionId> ProcessTables::regions_of_paths(RegionTree& tree) {
    std::vector<RegionId> regions;
    try {
        if (learn_paths(tree)) std::ranges::transform(paths_, std::back_inserter(regions), &KnownPath::region);
    } catch (const CannotMap&) {
        loss_ = unmappable;
    }
    return regions;
}

Id ProcessTables::thread_count() const { return std::min(heading().worker_count.get(), marker::max_threads - 1) + 1; }

void ProcessTables::list_memory(std::vector<const void*>& lines) const {
    constexpr size_t per_line = 64 / sizeof(marker::Stopwatch), most_paths = 64;
    lines.insert(lines.end(), {this, &paths_, &heading(), &threads_.front(), threads_seen_.data(), pages_seen_.data()});
    for (size_t path = 0; path < std::min(paths_.size(), most_paths) && pages_seen_.size() > 1 && pages_seen_[1];
         path += per_line) {
        lines.insert(lines.end(), {&pages_.front().time[path], &(*pages_seen_[1])[path], &paths_[path]});
    }
}

void ProcessTables::look(Ticks now, RegionTree& tree, Movement& movement, ThreadCover* cover) {
    const size_t known = movement.innermost.size();
    const double longest = movement.longest_thread;
    try {
        if (learn_paths(tree)) look_at_threads(now, tree, movement, cover);
    } catch (const CannotMap&) {
        loss_ = unmappable;
        movement.innermost.resize(known);
        movement.longest_thread = longest;
    }
}

bool ProcessTables::markers_counts(RegionId region, Ticks known_window, size_t values, MarkersCounts& counts) {
    const Id path = static_cast<size_t>(region) < leaf_of_region_.size() ? leaf_of_region_[region] : marker::root_path;
    if (loss_ || path == marker::root_path || path >= marker::max_paths || values > marker::max_values) return false;
    try {
        const std::uint64_t sequence = heading().core_sequence.acquire();
        if (sequence == 0 || sequence % 2) return false;
        const marker::CoreSums& sums = core_[path];
        if ((counts.window = sums.window.get()) == known_window) return false;
        counts.values.resize(values);
        for (size_t index = 0; index < values; ++index) counts.values[index] = sums.values[index].get();
        std::atomic_thread_fence(std::memory_order_acquire);
        return sequence == heading().core_sequence.get();
    } catch (const CannotMap&) {
        return false;
    }
}

Id ProcessTables::common_ancestor(Id one, Id other) const {
    while (one != other) {
        Id& later = one > other ? one : other;
        later = paths_[later].parent;
    }
    return one;
}

RegionId ProcessTables::open_region(RegionTree& tree) {
    try {
        std::optional<Id> shared;
        for (Id thread = 0, threads = learn_paths(tree) ? thread_count() : 0; thread < threads; ++thread) {
            const Id path = threads_[thread].current.acquire();
            if (path < marker::first_path || path >= paths_.size()) continue;
            shared = common_ancestor(path, shared.value_or(path));
            if (thread == marker::main_thread) break;
        }
        return paths_[shared.value_or(marker::root_path)].region;
    } catch (const CannotMap&) {
        return no_region;
    }
}

ProcessTables::ThreadSeen ProcessTables::state_of(Id thread) {
    ThreadSeen state{.left_at = threads_[thread].left_at.acquire()};
    state.current = threads_[thread].current.acquire();
    if (thread == marker::main_thread || state.current == marker::root_path) return state;
    const Id base = threads_[thread].base.acquire(), of_main = threads_[marker::main_thread].current.acquire();
    // A thread of a parallel loop may have left its region since, and the main thread its own after that.
    const bool stayed =
        threads_[thread].current.acquire() != marker::root_path && threads_[thread].left_at.get() == state.left_at;
    if (!stayed || std::max(base, of_main) >= paths_.size()) return state;
    if (const Id open = common_ancestor(base, of_main); open != base) state.outliving = {base, open};
    return state;
}

// Returns the region that gets this time: the same names, under what the main thread still has open.
RegionId ProcessTables::move_out(Id thread, Id path, Outliving outliving, Ticks time, RegionTree& tree) {
    if (outliving.base == marker::root_path || path == outliving.base ||
        common_ancestor(path, outliving.base) != outliving.base) {
        return paths_[path].region;
    }
    std::vector<RegionId> own;
    for (Id at = path; at != outliving.base; at = paths_[at].parent) own.push_back(paths_[at].region);
    if (std::ranges::count(own, no_region)) return paths_[path].region;
    RegionId to = paths_[outliving.still_open].region;
    for (auto from = own.rbegin(); from != own.rend(); ++from) {
        to = tree.child(to, tree.at(*from).name);
        moved_[thread][{*from, to}] += *from == own.front() ? time : 0;
    }
    return to;
}

void ProcessTables::look_at_threads(Ticks now, RegionTree& tree, Movement& movement, ThreadCover* cover) {
    const Id threads = thread_count();
    threads_seen_.resize(threads);
    for (Id thread = 0; thread < threads; ++thread) {
        const ThreadSeen state = state_of(thread), before = std::exchange(threads_seen_[thread], state);
        const Outliving outliving = state.outliving.base != marker::root_path ? state.outliving : before.outliving;
        double inside = 0;
        size_t advanced = 0;
        for_each_page(thread, [&](Id number, const marker::TallyPage& page, size_t first, size_t count) {
            if (number >= pages_seen_.size()) pages_seen_.resize(number + 1);
            if (!pages_seen_[number]) pages_seen_[number] = std::make_unique<PageSeen>();
            PageSeen& seen = *pages_seen_[number];
            for (size_t index = 0; index < count; ++index) {
                const std::int64_t time = page.time[index].at(now);
                if (time <= seen[index] || paths_[first + index].region == no_region) continue;
                const std::int64_t step = time - std::exchange(seen[index], time);
                movement.innermost.emplace_back(move_out(thread, first + index, outliving, step, tree), step);
                inside += static_cast<double>(step);
                ++advanced;
            }
        });
        if (cover && advanced > 0) {
            const RegionId current = state.current < paths_.size() ? paths_[state.current].region : no_region;
            cover->add_thread(std::span{movement.innermost}.last(advanced), current, tree);
        }
        movement.longest_thread = std::max(movement.longest_thread, inside);
        movement.markers_moved |= advanced > 1 || state.current != before.current || state.left_at != before.left_at;
        movement.is_inside |= state.current != marker::root_path;
        movement.left_at = std::max(movement.left_at, state.left_at);
    }
}

std::optional<ProcessTables::OwnTime> ProcessTables::own_time(Id path, Ticks now) {
    const bool is_root = path == marker::root_path;
    if (loss_ || path >= paths_.size() || (!is_root && paths_[path].region == no_region)) return std::nullopt;
    if (!is_root && std::ranges::find(paths_, path, &KnownPath::parent) == paths_.end()) return std::nullopt;
    double ticks = is_root ? static_cast<double>(now) : 0;
    try {
        for_each_page(marker::main_thread, [&](Id, const marker::TallyPage& page, size_t first, size_t count) {
            for (size_t index = 0; index < count; ++index) {
                if (is_root) ticks -= static_cast<double>(page.time[index].at(now));
                if (!is_root && first + index == path) ticks = static_cast<double>(page.time[index].at(now));
            }
        });
    } catch (const CannotMap&) {
        return std::nullopt;
    }
    return OwnTime{paths_[path].region, ticks};
}

}  // namespace jobmeter
