#include "agent/sampling/stepper.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <numeric>

namespace jobmeter {
namespace {

// Far longer than RAPL's step or a turn of multiplexed events.
constexpr Nanoseconds longest_pause = 100 * millisecond;
// A leap must exceed this many times the highest rate so far, as well as what any socket could do.
constexpr double leap_factor = 50;

std::uint64_t rounded(double count) { return static_cast<std::uint64_t>(std::min(count + 0.5, 1e19)); }

double total_of(const Step& step) { return std::accumulate(step.counts.begin(), step.counts.end(), 0.0); }

std::string describe_read_error(int error) {
    if (error == ETIMEDOUT) return "a read of it blocked";
    if (error == EBUSY) return "another tool has reprogrammed it";
    if (error == EACCES) return "the allow list lacks its register";
    if (error == ESTALE) return "its power meter gave no new reading";
    if (error == EXDEV) return "the job's cpuset has no CPU on one of the socket's dies";
    return fmt::format("it cannot be read ({})", error_text(error));
}

}  // namespace

Stepper::Stepper(const Source& source, double unit, const CounterSet& set, Reading first)
    : source_(source),
      scale_(source.scale * unit),
      plausible_per_s_(set.plausible_per_s),
      may_rest_(set.may_rest),
      last_(std::move(first)),
      history_(source.groups.size()),
      last_per_ns_(source.counters.size()) {}

double Stepper::scale() const {
    const std::uint64_t finest = bits_seen_ & -bits_seen_;
    return finest && 4 * finest == source_.granule ? 4 * scale_ : scale_;
}

std::uint64_t Stepper::difference(std::uint64_t now, std::uint64_t before) const {
    const std::uint64_t step = (now & source_.mask) - (before & source_.mask);
    return static_cast<std::int64_t>(step) < 0 ? step + source_.range : step;
}

std::string Stepper::measure(const Reading& reading, Nanoseconds interval, Step& step) {
    if (reading.error) return describe_read_error(reading.error);
    // A stale reading has its value, so the one that ends a suspension leaves no gap after it.
    if (last_.error && !(last_.error == ESTALE && has_advanced_)) return describe_read_error(last_.error);
    std::string fault;
    size_t at = 0;
    const auto next = [&] {
        ++at;
        return difference(reading.values[at - 1], last_.values[at - 1]);
    };
    for (size_t index = 0; index < source_.groups.size(); ++index) {
        const std::vector<size_t>& feeds = source_.groups[index].feeds;
        const std::vector<int>& weights = source_.groups[index].weights;
        GroupHistory& history = history_[index];
        history.per_ns.resize(feeds.size());
        const std::uint64_t enabled = source_.meter->is_multiplexed ? next() : 1;
        const std::uint64_t running = source_.meter->is_multiplexed ? next() : 1;
        const double fraction = running == 0 ? 0 : running >= enabled ? 1 : static_cast<double>(running) / enabled;
        step.counted_fraction = std::min(step.counted_fraction, fraction);
        // The kernel takes that time together with the counts, however long the agent is held up around the read.
        const Nanoseconds own_interval = source_.meter->is_multiplexed && enabled
                                             ? static_cast<Nanoseconds>(enabled)
                                             : std::max<Nanoseconds>(reading.middle() - last_.middle(), 1);
        step.seconds += in_seconds(own_interval) / static_cast<double>(source_.groups.size());
        history.starved = running ? 0 : history.starved + interval;
        if (history.starved > longest_pause) fault = "another tool holds the hardware counters";

        for (size_t value = 0; value < feeds.size(); ++value) {
            std::uint64_t count = next();
            bits_seen_ |= count;
            if (static_cast<std::int64_t>(count) < 0) fault = "it ran backwards, as when another tool resets it";
            if (fraction < 1) count = rounded(running ? count / fraction : history.per_ns[value] * own_interval);
            history.per_ns[value] = static_cast<double>(count) / own_interval;
            step.counts[feeds[value]] += weights.empty() ? count : count * weights[value];
            step.parts.push_back(count);
        }
    }
    return fault;
}

std::string Stepper::judge(Step& step, Nanoseconds interval) {
    const double per_ns = total_of(step) / std::max(interval, 2 * millisecond);
    const double per_group = peak_per_ns_ * interval / source_.groups.size();
    if ((source_.range && per_group > source_.range) || (source_.read_at_least && interval > source_.read_at_least)) {
        return "the agent was held up for so long that a wrap may be lost";
    }
    if (has_advanced_ && per_ns * second * scale_ > plausible_per_s_ && per_ns > leap_factor * peak_per_ns_) {
        return "it leapt, as when another tool resets it";
    }
    still_ = per_ns > 0 || may_rest_ ? 0 : still_ + interval;
    step.stood_still = still_ > longest_pause;
    if (per_ns == 0) return step.stood_still ? "it stood still" : "";

    has_advanced_ = true;
    still_filled_ = 0;
    peak_per_ns_ = std::max(peak_per_ns_, per_ns);
    for (size_t counter = 0; counter < step.counts.size(); ++counter) {
        last_per_ns_[counter] = static_cast<double>(step.counts[counter]) / interval;
    }
    return "";
}

Step Stepper::advance(Reading reading) {
    const Nanoseconds interval = std::max<Nanoseconds>(reading.at - last_.at, 1);
    Step step{.counts = std::vector<std::uint64_t>(source_.counters.size()), .read_at = reading.middle()};
    step.stall_reason = measure(reading, interval, step);
    if (step.stall_reason.empty()) step.stall_reason = judge(step, interval);
    last_ = std::move(reading);
    if (step.stall_reason.empty()) return step;

    step.parts.clear();
    step.seconds = in_seconds(interval);
    // A standstill is noticed late, and then its beginning is filled in too.
    step.stall = still_ > longest_pause ? std::max(interval, still_ - still_filled_) : interval;
    if (still_ > longest_pause) still_filled_ = still_;
    for (size_t counter = 0; counter < step.counts.size(); ++counter) {
        step.counts[counter] = rounded(last_per_ns_[counter] * step.stall);
    }
    return step;
}

}  // namespace jobmeter
