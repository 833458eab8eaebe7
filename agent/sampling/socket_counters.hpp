// A socket's counter sets: takes for each the first route that really counts, and then reads it.
#pragma once

#include <deque>
#include <functional>

#include "agent/privileged/keeper.hpp"
#include "agent/sampling/read_watch.hpp"
#include "agent/sampling/stepper.hpp"
#include "common/record/missing.hpp"

namespace jobmeter {

// Nothing makes an agent read faster than this, since finely resolved energy is a side channel.
constexpr Nanoseconds shortest_interval = 2 * millisecond;

struct CounterInfo {
    std::string name, route;
    double scale = 1;
    bool unconfirmed = false, is_counting = false;
    Missing if_not_counting;
    std::optional<Nanoseconds> period_of_level;  // if it is integrated
};

// One counter's part of a Step.
struct CounterStep {
    std::uint64_t count = 0;
    Nanoseconds stall = 0;
    std::string stall_reason;
    double counted_fraction = 1, seconds = 0;
    Nanoseconds read_at = 0;
    double usual_per_miss = 0;  // counts for a cache miss, if it is memory traffic
};

struct Steps {
    std::vector<CounterStep> counters;
    std::vector<std::uint64_t> mesh_links;  // for each CHA in turn
};

class SocketCounters {
public:
    using AskKeeper = std::function<Refusal(Action)>;

    SocketCounters(Kernel& kernel, SocketAccess access, AskKeeper ask_keeper);

    // Call it every shortest_interval until it returns true. After an abandoned read, carry on in the new thread.
    bool choose_routes(ReadWatch& watch);

    bool has_poller() const { return poller_ != nullptr; }
    // Call it from before the routes are chosen, in a thread of its own. Returns the time until the next call.
    Nanoseconds poll() { return poller_(kernel_); }

    // Reads every counter set, and calls `midway` at the moment that fits them all best.
    std::vector<Reading> read(ReadWatch& watch, const std::function<void()>& midway);
    Steps advance(std::vector<Reading> readings);

    std::vector<CounterInfo> counters() const;
    std::vector<Missing> unavailable() const;
    // The unavailable ones, and those that are kept although they have not counted yet.
    std::vector<Missing> not_counting() const;
    // Of the controls, as they were when the routes were chosen.
    const std::map<const Control*, Limits>& limits() const { return limits_; }
    // Null unless the mesh is measured.
    const DieLayout* die() const;

private:
    struct Candidate {
        explicit Candidate(Source opened) : source(std::move(opened)) {}
        Source source;
        std::atomic<bool> blocked = false;
        std::optional<Stepper> stepper;
        int rounds = 0, rounds_on_hardware = 0;
    };

    struct Choice {
        CounterSet set;
        std::deque<Candidate> candidates;
        size_t trying = 0;
        Candidate* chosen = nullptr;
        Candidate* resting = nullptr;  // the best that can be read but stood still: kept if none counts
        bool decided = false;
    };

    bool is_counting(const Choice& choice) const;
    void try_next_round(Choice& choice, ReadWatch& watch);
    void decide(Choice& choice, Candidate* chosen);
    Reading read_one(Candidate& candidate, ReadWatch& watch);
    void read_limits(ReadWatch& watch);
    Obstacle why_still(const Choice& choice) const;
    Missing explain(const Choice& choice, const std::string& counter) const;

    Kernel& kernel_;
    AskKeeper ask_keeper_;
    Refusal keeper_refusal_;  // to enable or unfreeze the uncore
    std::deque<Choice> choices_;
    Poller poller_;
    LimitsReaders limits_readers_;
    std::optional<DieLayout> die_;
    std::atomic<bool> limits_blocked_ = false;
    std::map<const Control*, Limits> limits_;
};

}  // namespace jobmeter
