// A numerical model of ranks on one socket, for which the truth is known. The agent's own code samples it.
#pragma once

#include <array>
#include <random>
#include <vector>

#include "agent/sampling/pace.hpp"
#include "merge/input/record.hpp"

namespace jobmeter::merge::testing {

// What one rank takes of the socket, and what its core counts meanwhile.
struct Activity {
    double watts = 0, dram_watts = 0, bytes_per_s = 0;
    Pace pace;
};

struct Stretch {
    unsigned region;  // 0 is unmarked
    Activity activity;
    double until;
    bool goes_on = false;   // in the same visit as the stretch before
    unsigned function = 0;  // in which samples find it; 0 is the kernel or a sleep
};

enum class Cores { uncounted, without_misses, counted };

struct Plan {
    std::vector<unsigned> parents;            // by region; they come first
    std::vector<std::vector<Stretch>> ranks;  // each then idles until the last has ended
    bool in_pairs = false;  // each odd entry of `ranks` is a forked child of the one before, whose counters cover both
    Cores cores = Cores::counted;
    double read_s = 3e-6;  // what one reading of a rank's counters costs
    double held_up_s = 0;  // the most for which the agent waits before and after it reads a socket's counter
    double stalls_at = 0, stall_s = 0;  // once, at the first look at the markers after that time
    double drift = 0;                   // of the socket's rates, over seconds, which no core counter shows
    double most_bytes_per_s = 1e100;    // above it, all ranks get the same part of what they ask for
    unsigned functions = 0;             // with any, the ranks are sampled. They are named "f1" and so on
    double other_bytes_per_s = 0;       // of another job
    double meter_period_s = 0;          // if set, it is a Grace whose power meters move this often, and has no traffic
};

struct Timeline {
    static constexpr std::array counters{Quantity::package_energy, Quantity::dram_energy, Quantity::memory_read};

    Record record;
    std::array<std::vector<double>, counters.size()> truth;  // exclusive, by the record's region, in joules and bytes
    // The same by the plan's region and function.
    std::map<std::pair<unsigned, unsigned>, std::array<double, counters.size()>> truth_of_functions;
};

Timeline simulate(const Plan& plan, unsigned seed);

// Not a standard distribution, whose numbers differ between libraries.
inline double between(std::mt19937& random, double low, double high) {
    return low + (high - low) * static_cast<double>(random()) / 0x1p32;
}

}  // namespace jobmeter::merge::testing
