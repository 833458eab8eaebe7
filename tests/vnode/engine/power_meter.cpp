#include "power_meter.hpp"

#include <cmath>

namespace {

// Before the node started, it was at rest.
double weighted_joules(const std::vector<Model::Segment>& history, const std::vector<double>& weights, double time) {
    auto segment = history.rbegin();
    while (segment->t0 > time && segment + 1 != history.rend()) ++segment;
    double joules = 0;
    for (size_t domain = 0; domain < weights.size(); ++domain)
        joules += weights[domain] * (segment->totals[domain] + segment->rates[domain] * (time - segment->t0));
    return joules;
}

}  // namespace

u64 metered_power(const Model& model, int die, const FileSpec& file, double now) {
    const double window = static_cast<double>(file.value) / 1e3, windows = std::floor(now / window);
    const auto joules_at = [&](double time) { return weighted_joules(model.history(die), file.weights, time); };
    const double watts = (joules_at(windows * window) - joules_at((windows - 1) * window)) / window;
    // A real meter's last digit never rests.
    return 1000 * (std::llround(watts * 1e3) + std::llround(windows) % 2);
}
