// A socket's quantities: takes for each the first route that really counts, and then reads it.
#pragma once

#include <deque>
#include <functional>

#include "agent/privileged/keeper.hpp"
#include "agent/sampling/read_watch.hpp"
#include "agent/sampling/stepper.hpp"
#include "common/hardware/socket.hpp"
#include "common/record/missing.hpp"

namespace jobmeter {

// Nothing makes an agent read faster than this, since finely resolved energy is a side channel.
constexpr Nanoseconds shortest_interval = 2 * millisecond;

struct CounterInfo {
    std::string name, route;
    double scale = 1;
    bool unconfirmed = false, is_counting = false;
    Missing if_not_counting;
};

// One counter's part of a Step.
struct CounterStep {
    std::uint64_t count = 0;
    Nanoseconds gap = 0;
    std::string gap_reason;
    double counted_fraction = 1;
};

struct Steps {
    std::vector<CounterStep> counters;
    std::vector<std::uint64_t> mesh_links;  // for each CHA in turn
};

struct UncoreLimits {
    double min_hz, max_hz;
};

class SocketCounters {
public:
    // Returns why the register was not written, or nothing.
    using AskKeeper = std::function<std::string(Action)>;

    SocketCounters(Kernel& kernel, const Socket& socket, SocketAccess access, AskKeeper ask_keeper);

    // Call it every shortest_interval until it returns true. After an abandoned read, carry on in the new thread.
    bool choose_routes(ReadWatch& watch);

    // Reads every quantity, and calls `midway` at the moment that fits them all best.
    std::vector<Reading> read(ReadWatch& watch, const std::function<void()>& midway);
    Steps advance(std::vector<Reading> readings);

    std::vector<CounterInfo> counters() const;
    std::vector<Missing> unavailable() const;
    // The unavailable ones, and those that are kept although they have not counted yet.
    std::vector<Missing> not_counting() const;
    const std::optional<UncoreLimits>& uncore_limits() const { return uncore_limits_; }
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
        Quantity quantity;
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
    void read_uncore_limits(ReadWatch& watch);
    Missing explain(const Choice& choice, const std::string& counter) const;

    Kernel& kernel_;
    int package_;
    AskKeeper ask_keeper_;
    std::string keeper_refusal_;  // to enable or unfreeze the uncore
    std::deque<Choice> choices_;
    std::optional<Source> limit_register_;
    std::optional<DieLayout> die_;
    std::atomic<bool> limits_blocked_ = false;
    std::optional<UncoreLimits> uncore_limits_;
};

}  // namespace jobmeter
