// The memory that a marking process shares with the agents. All zeros is a valid, empty state. The process writes;
// the agents only read, and trust nothing.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "common/os/clock.hpp"

namespace jobmeter::marker {

using Id = std::uint32_t;
using Ticks = std::uint64_t;

// An application may be linked with an older library than the tool that runs it.
constexpr int layout_version = 1;

// SOCKET:TOKEN:RANK. The first two tell the library where the leader listens and which rank it belongs to.
constexpr const char* rank_variable = "JOBMETER_RANK";

// A leader listens at the abstract socket that the rank's variable names. For other network namespaces it has a file of
// the same name in this folder. A process whose environment was cleaned tries all such files, and then the abstract
// sockets that are named by the prefix and a number, of which each leader takes a free one.
constexpr const char *socket_folder = "/dev/shm/", *socket_prefix = "jobmeter-";
constexpr int numbered_sockets = 16;

// The leader's answer is one of these bytes, with the descriptors of the tables and of the core counters' groups.
constexpr char ticks_from_tsc = 'T', ticks_from_clock = 'C';

constexpr Id max_name_length = 4096, max_names = 32768, max_name_bytes = 4 << 20;
constexpr Id max_paths = 32768, max_depth = 128, max_threads = 1024;
constexpr Id path_capacity = 2 * max_paths;  // each path may get an overflow child
constexpr Id paths_per_page = 256, max_pages = 4096;
constexpr Id max_groups = 8, max_values = 55;  // of the core counters
constexpr Id max_call_sites = 1024;

// Misuse is counted as calls of the name under one of the two last of these roots.
constexpr Id root_path = 0, unmatched_ends = 1, left_open = 2, first_path = 3;
constexpr Id overflow_name = 0, first_name = 1;
constexpr Id main_thread = 0;

enum Limit : Id { name_length_limit, names_limit, paths_limit, depth_limit, threads_limit, memory_limit, limits };

// One writer at a time, so relaxed loads and stores suffice, and cost what plain ones do. On Arm, others may see those
// in any order: where the order matters, the later store is a `publish` and the earlier load an `acquire`.
template <class T>
class Shared {
public:
    T get() const { return value_.load(std::memory_order_relaxed); }
    void set(T value) { value_.store(value, std::memory_order_relaxed); }
    void add(T step) { set(get() + step); }
    T acquire() const { return value_.load(std::memory_order_acquire); }
    void publish(T value) { value_.store(value, std::memory_order_release); }
    void add_among_threads(T step) { value_.fetch_add(step, std::memory_order_relaxed); }
    void set_bits_among_threads(T bits) { value_.fetch_or(bits, std::memory_order_relaxed); }
    T take_among_threads() { return value_.fetch_add(1, std::memory_order_relaxed); }
    void raise_among_threads(T least) {
        for (T seen = get(); seen < least && !value_.compare_exchange_weak(seen, least);) continue;
    }

private:
    std::atomic<T> value_;
};

// The time spent innermost in a path. One word says both whether it runs and since when, so that an agent needs no
// lock to read it.
class Stopwatch {
public:
    void start(Ticks now) { word_.add(1 - 2 * now); }
    void stop(Ticks now) { word_.add(2 * now - 1); }
    // It falls by twice the time for which the stopwatch is interrupted.
    Ticks word() const { return word_.get(); }
    std::int64_t at(Ticks now) const {
        const Ticks word = word_.get();
        return static_cast<std::int64_t>(word & 1 ? word + 2 * now - 1 : word) / 2;
    }

private:
    Shared<Ticks> word_;
};

struct Name {
    Shared<Id> offset, length;
};

struct Path {
    Shared<Id> parent, name;
};

struct TallyPage {
    Stopwatch time[paths_per_page];
    Shared<std::uint64_t> calls[paths_per_page];
};

struct alignas(64) ThreadTable {
    Shared<Id> current;                                // the innermost open path
    Shared<Id> base;                                   // the part of it that the main thread opened
    Shared<Ticks> left_at;                             // when it last left all regions
    Shared<Id> pages[path_capacity / paths_per_page];  // 1 + an index into Tables::pages, or 0
};

// Of the calls in which the main thread read the core counters.
struct CoreSums {
    Shared<std::uint64_t> visits;
    Shared<Ticks> window;   // between the two reads
    Shared<Ticks> covered;  // between the two markers
    Shared<std::uint64_t> values[max_values];
    Shared<std::uint64_t> switches;  // of all threads off their CPUs; counted only while workers run
};

// The agent completes these with a read of its own, for a region that is still open.
struct OpenVisit {
    Shared<Id> path;  // the root: none
    Shared<Ticks> began, read_at;
    Shared<std::uint64_t> values[max_values];
    Shared<std::uint64_t> switches;
};

// A place in the program that made an MPI call. Its texts are cut to fit, and end with a zero.
struct CallPlace {
    std::uint64_t inode, address;  // of the file, and as its symbols count
    char file[600];
    char function[200];  // only where the process knows it, as for Python
};

struct CallSite {
    Shared<Id> path;     // of the call. It stays the root until the place is written
    Shared<Ticks> time;  // that its samples stand for
    CallPlace place;
};

// A thread's latest changes of its innermost path. They tell the profiler where the thread was at a sample's instant.
struct Trail {
    static constexpr Id threads = 32, length = 1 << 15;
    // A tenth of a microsecond is fine enough, and a region may stay open for months.
    static constexpr int path_bits = 16, dropped_bits = 8;
    static_assert(path_capacity == 1 << path_bits);

    struct Step {
        Id path;
        std::int64_t after;  // the instant that was asked about, in ticks
    };

    void add(Ticks now, Id path) {
        const std::uint64_t next = count.get();
        // A reader that finds the oldest step overwritten must also find the count that tells it so.
        steps[next % length].publish(now >> dropped_bits << path_bits | path);
        count.publish(next + 1);
    }
    Step step(std::uint64_t number, Ticks instant) const {
        const std::uint64_t word = steps[number % length].acquire(), path = word & (path_capacity - 1);
        const auto after = static_cast<std::int64_t>(word - path - (instant >> dropped_bits << path_bits));
        return {static_cast<Id>(path), after / (1 << (path_bits - dropped_bits))};
    }

    Shared<Id> thread;  // as the kernel numbers it for the process
    Shared<std::uint64_t> count;
    Shared<std::uint64_t> steps[length];
};

struct Tables {
    Shared<Id> attached;                // stays 0 if the process could not map these tables
    Shared<Id> name_count, path_count;  // beyond the reserved ones
    Shared<Id> worker_count;            // the most that ever marked at once
    Shared<std::uint64_t> null_names, limits_reached[limits];
    // With SVE: the process's CPU time between those reads of the core counters that found the same vector length at
    // both ends. The values of core[root_path] are what was counted there.
    Shared<std::uint64_t> watched_cpu_ns;
    alignas(64) Shared<std::uint64_t> core_sequence;  // odd while core sums or open visits change
    Shared<Ticks> reading_time;
    // Older libraries leave these at 0.
    Shared<Id> skips_calls;                                // reads the core counters in only some of them
    Shared<std::uint64_t> worker_cpu_ns, worker_switches;  // of all threads but the main one
    Shared<Id> call_site_count;
    Shared<Id> wants_trails;    // set by the leader; an older one's tables end before `trails`
    Shared<Id> vector_lengths;  // bit N: a marking thread had SVE vectors of N x 128 bits
    ThreadTable threads[max_threads];
    OpenVisit open_visits[max_depth + 2];
    Name names[first_name + max_names];
    Path paths[path_capacity];
    char name_bytes[max_name_bytes];
    alignas(4096) TallyPage pages[max_pages];
    CoreSums core[max_paths];
    CallSite call_sites[max_call_sites];
    Trail trails[Trail::threads];
};

static_assert(offsetof(Tables, core_sequence) == 128, "older libraries have it there");

// Arm's timers run at 25 MHz to 1 GHz. Shifted to between 2.1 and 4.3 GHz, they serve wherever a number of ticks was
// chosen for a TSC. Linux demands that every CPU states the same rate.
constexpr Ticks timer_ticks(std::uint64_t count, std::uint32_t timer_hz) {
    return count << __builtin_clz(timer_hz | 1);
}

// "TSC" stands for the processor's own clock, which on Arm is the architected timer. The markers use it only where the
// kernel does, under this name, as it is then steady and the same on every CPU.
#if defined(__x86_64__)
constexpr const char* tsc_clocksource = "tsc";
inline Ticks read_tsc() { return __builtin_ia32_rdtsc(); }
inline void finish_instructions() { __builtin_ia32_lfence(); }
#elif defined(__aarch64__)
constexpr const char* tsc_clocksource = "arch_sys_counter";
inline Ticks read_tsc() {
    std::uint64_t count, hz;
    __asm__("mrs %0, cntfrq_el0" : "=r"(hz));
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return timer_ticks(count, static_cast<std::uint32_t>(hz));
}
inline void finish_instructions() { __asm__ volatile("isb" ::: "memory"); }
#else
constexpr const char* tsc_clocksource = "none that jobmeter can read";
inline Ticks read_tsc() { return clock_ns(); }
inline void finish_instructions() {}
#endif

// The processor may read its clock a few hundred instructions early. To wait for those would double a marker's cost.
inline Ticks read_ticks(bool from_tsc) { return from_tsc ? read_tsc() : clock_ns(); }

// For those who relate the ticks to another clock, or to what they have read from the tables.
inline Ticks read_tsc_in_order() {
    finish_instructions();
    const Ticks ticks = read_tsc();
    finish_instructions();
    return ticks;
}

}  // namespace jobmeter::marker
