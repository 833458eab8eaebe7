#include "agent/sampling/socket_counters.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "common/record/counters.hpp"

namespace jobmeter {
namespace {

constexpr int rounds_before_unfreezing = 2, rounds_of_patience = 6, rounds_for_firmware = 100;

// Of the obstacles on all routes to a counter set, the one that the user should hear of.
Obstacle why_no_route(const CounterSet& set) {
    const std::vector<Obstacle>& obstacles = set.obstacles;
    const Obstacle& first = obstacles.front();
    // Energy has three equal routes. For the rest, perf is the one to mend, and the MSRs are only a fallback.
    if (!set.is_energy || obstacles.size() == 1)
        return {first.reason, first.remedy.empty() ? "none on this machine" : first.remedy, first.cause};
    std::vector<std::string> stalls;
    for (const Obstacle& obstacle : obstacles) {
        // Privilege is the one obstacle that is sure to be worth removing.
        if (obstacle.cause == Cause::denied) return obstacle;
        if (obstacle.cause == Cause::stalled) stalls.push_back(obstacle.reason);
    }
    const char* remedy = "run on bare metal, with one of the kernel modules rapl, intel_rapl_msr and msr loaded";
    if (!stalls.empty()) return {fmt::format("{}", fmt::join(stalls, "; ")), remedy, Cause::stalled};
    return {"the kernel offers no RAPL counter for it by perf, powercap or MSR, as in a virtual machine", remedy,
            Cause::unsupported};
}

}  // namespace

SocketCounters::SocketCounters(Kernel& kernel, SocketAccess access, AskKeeper ask_keeper)
    : kernel_(kernel),
      ask_keeper_(std::move(ask_keeper)),
      poller_(std::move(access.poller)),
      limits_readers_(std::move(access.limits_readers)),
      die_(std::move(access.die)) {
    // RAPL shows energy up to a millisecond late, so it is read last.
    std::stable_partition(access.counter_sets.begin(), access.counter_sets.end(), std::not_fn(&CounterSet::is_energy));
    for (CounterSet& set : access.counter_sets) {
        Choice& choice = choices_.emplace_back();
        for (Source& source : set.sources) choice.candidates.emplace_back(std::move(source));
        choice.set = std::move(set);
    }
}

Reading SocketCounters::read_one(Candidate& candidate, ReadWatch& watch) {
    auto reading = watch.run(candidate.blocked, [&] { return read_source(kernel_, candidate.source); });
    return reading ? std::move(*reading) : Reading{.at = kernel_.now(), .error = ETIMEDOUT};
}

void SocketCounters::decide(Choice& choice, Candidate* chosen) {
    choice.chosen = chosen;
    choice.decided = true;
    for (Candidate& candidate : choice.candidates) {
        if (&candidate != chosen && !candidate.blocked) candidate.source.groups.clear();
    }
}

void SocketCounters::try_next_round(Choice& choice, ReadWatch& watch) {
    if (choice.trying == choice.candidates.size()) return decide(choice, choice.resting);
    Candidate& candidate = choice.candidates[choice.trying];
    const Source& source = candidate.source;
    const auto give_up = [&](const std::string& why, std::string remedy = "", Cause cause = Cause::stalled) {
        if (remedy.empty() && source.meter == &msr_safe_meter) {
            remedy = "ask an administrator to add the registers that jobmeter's manual lists to /dev/cpu/msr_allowlist";
            cause = Cause::denied;
        }
        choice.set.obstacles.push_back({fmt::format("by {}, {}", source.meter->route, why), remedy, cause});
        ++choice.trying;
        try_next_round(choice, watch);
    };

    if (!candidate.stepper) {
        const double unit = watch.run(candidate.blocked, [&] { return read_unit(kernel_, source); }).value_or(0);
        if (unit == 0) return give_up(candidate.blocked ? "a read of it blocked" : "its unit cannot be read");
        if (choice.set.is_clock && source.meter->needs_programming) {
            keeper_refusal_ = ask_keeper_(Action::enable_clock);
        }
        if (choice.set.is_mesh && source.meter->needs_programming) {
            // Unprogrammed, these registers may be counting something else for another tool.
            if (const Refusal refusal = ask_keeper_(Action::program_mesh))
                return give_up(refusal->reason, refusal->remedy, refusal->cause);
        }
        candidate.stepper.emplace(source, unit, choice.set, read_one(candidate, watch));
        return;
    }
    const Step step = candidate.stepper->advance(read_one(candidate, watch));
    const bool is_polled = source.meter->period_of_level != nullptr;  // its first reading may yet come
    if (!step.stall_reason.empty() && !is_polled) return give_up(step.stall_reason);
    if (candidate.stepper->has_advanced() || choice.set.may_rest) return decide(choice, &candidate);

    // This thread keeps the socket awake, so a clock that stands still was frozen by another tool.
    ++candidate.rounds;
    if (step.counted_fraction > 0 && ++candidate.rounds_on_hardware == rounds_before_unfreezing &&
        choice.set.is_clock && choice.set.freezes) {
        if (!keeper_refusal_) keeper_refusal_ = ask_keeper_(Action::unfreeze);
    }
    if (candidate.rounds < (is_polled ? rounds_for_firmware : rounds_of_patience)) return;
    if (!choice.resting) choice.resting = &candidate;
    ++choice.trying;
    try_next_round(choice, watch);
}

void SocketCounters::read_limits(ReadWatch& watch) {
    for (const auto& [control, reader] : limits_readers_) {
        if (const auto limits = watch.run(limits_blocked_, std::cref(reader)).value_or(std::nullopt))
            limits_[control] = *limits;
    }
    if (!limits_blocked_) limits_readers_.clear();
}

bool SocketCounters::choose_routes(ReadWatch& watch) {
    bool done = true;
    for (Choice& choice : choices_) {
        if (!choice.decided) try_next_round(choice, watch);
        done &= choice.decided;
    }
    if (done) read_limits(watch);
    return done;
}

std::vector<Reading> SocketCounters::read(ReadWatch& watch, const std::function<void()>& midway) {
    std::vector<Reading> readings;
    for (const bool lagging : {false, true}) {
        if (lagging) midway();
        for (Choice& choice : choices_) {
            if (choice.chosen && choice.set.is_energy == lagging) readings.push_back(read_one(*choice.chosen, watch));
        }
    }
    return readings;
}

Steps SocketCounters::advance(std::vector<Reading> readings) {
    std::vector<std::pair<const Choice*, Step>> taken;
    Nanoseconds frozen = 0;
    for (Choice& choice : choices_) {
        if (!choice.chosen) continue;
        Step step = choice.chosen->stepper->advance(std::move(readings[taken.size()]));
        if (choice.set.is_clock && step.stood_still) frozen = step.stall;
        taken.emplace_back(&choice, std::move(step));
    }
    Steps steps;
    for (auto& [choice, step] : taken) {
        const CounterSet* set = &choice->set;
        // Where a counter may rightly rest, only the clock shows that it could not count.
        const bool rests =
            set->may_rest && std::count(step.counts.begin(), step.counts.end(), 0) == std::ssize(step.counts);
        if (frozen > step.stall && set->freezes && rests)
            std::tie(step.stall, step.stall_reason) = std::pair(frozen, "the uncore was frozen");
        for (size_t index = 0; index < step.counts.size(); ++index) {
            const double bytes_per_miss = record::kind_named(choice->chosen->source.counters[index]).bytes_per_miss;
            steps.counters.push_back({step.counts[index], step.stall, step.stall_reason, step.counted_fraction,
                                      step.seconds, step.read_at, bytes_per_miss / choice->chosen->stepper->scale()});
        }
        if (set->is_mesh) steps.mesh_links = std::move(step.parts);
    }
    return steps;
}

// A count of zero is true only if it may rest, and the uncore is not frozen.
bool SocketCounters::is_counting(const Choice& choice) const {
    if (!choice.chosen || choice.chosen->stepper->has_advanced()) return choice.chosen;
    const auto is_frozen_clock = [](const Choice& other) {
        return other.set.is_clock && other.chosen && !other.chosen->stepper->has_advanced();
    };
    return choice.set.may_rest &&
           !(choice.set.freezes && std::any_of(choices_.begin(), choices_.end(), is_frozen_clock));
}

Obstacle SocketCounters::why_still(const Choice& choice) const {
    const std::string reason =
        fmt::format("the counter opens by {} but stands still", choice.chosen->source.meter->route);
    if (!choice.set.remedy_if_still.empty()) return {reason, choice.set.remedy_if_still, Cause::stalled};
    if (choice.set.is_energy)
        return {reason, "enable this RAPL domain in the firmware, if the machine has it", Cause::stalled};
    return {reason + ": it is frozen or not enabled" + (keeper_refusal_ ? ", and " + keeper_refusal_->reason : ""),
            getuid() == 0 ? "load the kernel module intel_uncore; if it is loaded, this machine does not count it"
                          : "load the kernel module intel_uncore; one jobmeter run as root unfreezes the uncore",
            Cause::stalled};
}

Missing SocketCounters::explain(const Choice& choice, const std::string& counter) const {
    return (choice.chosen ? why_still(choice) : why_no_route(choice.set)).of(counter);
}

std::vector<CounterInfo> SocketCounters::counters() const {
    std::vector<CounterInfo> counters;
    for (const Choice& choice : choices_) {
        if (!choice.chosen) continue;
        const Source& source = choice.chosen->source;
        for (const std::string& name : source.counters) {
            counters.push_back({name, source.meter->route, choice.chosen->stepper->scale(), source.unconfirmed,
                                is_counting(choice), explain(choice, name)});
            if (const auto period = source.meter->period_of_level)
                counters.back().period_of_level = period(source.groups.front());
        }
    }
    return counters;
}

const DieLayout* SocketCounters::die() const {
    const auto is_counting_mesh = [this](const Choice& choice) { return choice.set.is_mesh && is_counting(choice); };
    return die_ && std::any_of(choices_.begin(), choices_.end(), is_counting_mesh) ? &*die_ : nullptr;
}

std::vector<Missing> SocketCounters::unavailable() const {
    std::vector<Missing> missing;
    for (const Choice& choice : choices_) {
        for (const std::string& name : choice.set.counters) {
            if (!choice.chosen) {
                missing.push_back(explain(choice, name));
            } else if (choice.chosen->source.counters.size() < choice.set.counters.size()) {
                missing.push_back({name, "this processor counts reads and writes together",
                                   fmt::format("use {}_bytes", choice.chosen->source.counters[0]), Cause::unsupported});
            }
        }
    }
    return missing;
}

std::vector<Missing> SocketCounters::not_counting() const {
    std::vector<Missing> missing;
    for (const Choice& choice : choices_) {
        if (!is_counting(choice)) missing.push_back(explain(choice, choice.set.counters.front()));
    }
    return missing;
}

}  // namespace jobmeter
