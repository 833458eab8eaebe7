#include "response.hpp"

#include <algorithm>

namespace {

constexpr double throttle_step_hz = 10e6;

// Between two points, watts are linear in the frequency and seconds in the clock's period. Nothing is extrapolated.
Response::Point point_at(const std::vector<Response::Point>& curve, double hz) {
    const auto above = std::ranges::lower_bound(curve, hz, {}, &Response::Point::hz);
    if (above == curve.begin() || above == curve.end()) return above == curve.end() ? curve.back() : curve.front();
    const Response::Point &low = above[-1], &high = *above;
    const double by_frequency = (hz - low.hz) / (high.hz - low.hz), by_period = by_frequency * high.hz / hz;
    return {hz, low.seconds + by_period * (high.seconds - low.seconds),
            low.watts + by_frequency * (high.watts - low.watts)};
}

double default_within(const std::vector<Response::Point>& curve, HzRange limits) {
    return curve.empty() ? 0 : std::min(std::max(curve.back().hz, limits.min), limits.max);
}

// The tables vary one clock at a time, so for both at once the slowdowns multiply and the watts saved add up.
Response::State state_at(const Response& response, double core_hz, double uncore_hz) {
    const Response::Point& usual = response.core.empty() ? response.uncore.back() : response.core.back();
    Response::State state{core_hz, uncore_hz, 1, usual.watts};
    for (const auto& [curve, hz] : {std::pair{&response.core, core_hz}, {&response.uncore, uncore_hz}}) {
        if (curve->empty()) continue;
        const Response::Point point = point_at(*curve, hz);
        state.pace *= usual.seconds / point.seconds;
        state.watts += point.watts - usual.watts;
    }
    return state;
}

}  // namespace

// A cap slows the cores, even below their lower limit, and then the uncore, as far as the table goes.
Response::State Response::under(HzRange core_limits, HzRange uncore_limits, double most_watts) const {
    State state = state_at(*this, default_within(core, core_limits), default_within(uncore, uncore_limits));
    while (state.watts > most_watts && !core.empty() && state.core_hz > core.front().hz)
        state = state_at(*this, state.core_hz - throttle_step_hz, state.uncore_hz);
    while (state.watts > most_watts && !uncore.empty() && state.uncore_hz > uncore.front().hz)
        state = state_at(*this, state.core_hz, state.uncore_hz - throttle_step_hz);
    return state;
}
