#include "agent/meters/power_integral.hpp"

#include <algorithm>

namespace jobmeter {

void PowerIntegral::add(Nanoseconds at, double watts) {
    constexpr double most_watts = 3000;  // older kernels give 4.29 MW for "unknown"
    if (watts > most_watts || (watts <= 0 && !may_rest_)) return;
    joules(at);
    // A longer silence is a gap in the counter, or the job was suspended.
    if (read_at_) standing_ += std::min(at - *read_at_, patience());
    if (read_at_ && at - *read_at_ > patience()) resumed_at_ = at;
    if (watts != watts_) {
        const double seconds = in_seconds(standing_);
        stood_s_ += seconds;
        stood_squares_ += seconds * seconds;
        standing_ = 0;
        ++changes_;
    }
    read_at_ = at;
    watts_ = watts;
}

double PowerIntegral::joules(Nanoseconds now) {
    if (now > integrated_to_) {
        joules_ += watts_ * in_seconds(now - integrated_to_);
        integrated_to_ = now;
    }
    return joules_;
}

bool PowerIntegral::is_fresh(Nanoseconds now) const {
    constexpr unsigned long changes_of_a_restless_meter = 8;
    const bool is_stuck =
        !may_rest_ && changes_ >= changes_of_a_restless_meter && standing_ > std::max(longest_repeat, patience());
    return read_at_ && now - *read_at_ <= patience() && !is_stuck;
}

Nanoseconds PowerIntegral::period() const {
    const double seconds = in_seconds(standing_), all = stood_s_ + seconds;
    if (may_rest_ || all <= 0) return window_;
    // Weighted by time, so it is what a random moment meets.
    return std::max(window_, static_cast<Nanoseconds>((stood_squares_ + seconds * seconds) / all * second));
}

}  // namespace jobmeter
