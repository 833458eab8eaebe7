#include "agent/sampling/thread_cover.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace jobmeter {
namespace {

constexpr double nearly_equal = 1.02;
constexpr double fewest_hits = 5;
constexpr double some_side_by_side = 1.1;  // the siblings' longest threads together, over that of their parent
constexpr double much_apart = 0.1, much_side_by_side = 0.5;  // of a look

}  // namespace

ThreadCover::Entry& ThreadCover::entry_of(RegionId region, const RegionTree& tree) {
    const auto [found, is_new] = entries_.try_emplace(region);
    Entry& entry = found->second;
    if (is_new && region != no_region) entry.parent = &entry_of(tree.at(region).parent, tree);
    return entry;
}

void ThreadCover::add_thread(std::span<const std::pair<RegionId, double>> steps, RegionId current,
                             const RegionTree& tree) {
    for (const auto& [region, time] : steps) {
        Entry& innermost = entry_of(region, tree);
        innermost.look.longest_own = std::max(innermost.look.longest_own, time);
        for (Entry* entry = &innermost; entry && time > 0; entry = entry->parent) {
            if (entry->of_thread == 0) of_thread_.push_back(entry);
            entry->of_thread += time;
        }
    }
    for (Entry* entry = current == no_region ? nullptr : &entry_of(current, tree); entry; entry = entry->parent)
        entry->look.threads_now += entry->of_thread > 0;
    for (Entry* entry : of_thread_) {
        const double time = std::exchange(entry->of_thread, 0);
        if (entry->look.sum == 0) of_look_.push_back(entry);
        entry->look.sum += time;
        entry->look.longest = std::max(entry->look.longest, time);
    }
    of_thread_.clear();
}

Threads ThreadCover::end_look(double length) {
    for (const Entry* entry : of_look_) {
        if (entry->parent) entry->parent->look.longest_of_children += entry->look.longest;
    }
    Threads threads = Threads::together;
    for (Entry* entry : of_look_) {
        const Look& look = entry->look;
        const double excess_of_children = look.longest_of_children - look.longest;
        if (excess_of_children + look.longest_own > much_apart * length) threads = std::max(threads, Threads::apart);
        if (excess_of_children > much_side_by_side * length) threads = Threads::side_by_side;
        if (const Entry* parent = entry->parent) {
            const double excess = parent->look.longest_of_children / parent->look.longest;
            if (excess > some_side_by_side) entry->overlap += look.longest * (1 - 1 / excess);
        }
        const double most = std::min(look.sum, length);
        if (most <= nearly_equal * look.longest) {
            entry->sure += look.longest;
            continue;
        }
        Open& open = entry->open;
        open.least += look.longest;
        open.most += most;
        open.thread_time += look.sum;
        open.hits += look.threads_now > 0;
        open.threads += look.threads_now;
        open.squares += look.threads_now * look.threads_now;
    }
    for (Entry* entry : of_look_) entry->look = {};
    of_look_.clear();
    return threads;
}

// Turns that are shorter than a look show only in how many threads are in the region at the looks' random instants.
double ThreadCover::covered(RegionId region) const {
    const auto found = entries_.find(region);
    if (found == entries_.end()) return 0;
    const Open& open = found->second.open;
    if (open.hits < fewest_hits) return found->second.sure + open.least;
    const double at_once = open.threads / open.hits;
    const double error = 2 * std::sqrt(std::max(0.0, open.squares / open.hits - at_once * at_once) / open.hits);
    const bool took_turns = open.thread_time / (at_once + error) > open.least;
    return found->second.sure + (took_turns ? std::min(open.thread_time / at_once, open.most) : open.least);
}

double ThreadCover::overlap(RegionId region) const {
    const auto found = entries_.find(region);
    return found == entries_.end() ? 0 : found->second.overlap;
}

}  // namespace jobmeter
