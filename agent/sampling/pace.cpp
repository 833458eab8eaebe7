#include "agent/sampling/pace.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "common/hardware/cores.hpp"

namespace jobmeter {
namespace {

// Far below these, a count does not show in a socket's power or traffic.
constexpr Pace slight{{3e8, 3e8, 3e8, 2e6}};

}  // namespace

double distance(const Pace& a, const Pace& b) {
    double largest = 0;
    for (size_t i = 0; i < Pace::counts; ++i) {
        const auto [low, high] = std::minmax(a.per_s[i], b.per_s[i]);
        largest = std::max(largest, (high - low) / (high + slight.per_s[i]));
    }
    return largest;
}

Pace blend(const Pace& a, const Pace& b, double of_b) {
    Pace both;
    for (size_t i = 0; i < Pace::counts; ++i) both.per_s[i] = std::lerp(a.per_s[i], b.per_s[i], of_b);
    return both;
}

double best_share(const Pace& a, const Pace& b, const Pace& wanted) {
    double along = 0, length = 0;
    for (size_t i = 0; i < Pace::counts; ++i) {
        const double scale = wanted.per_s[i] + slight.per_s[i], step = (b.per_s[i] - a.per_s[i]) / scale;
        along += step * (wanted.per_s[i] - a.per_s[i]) / scale;
        length += step * step;
    }
    return length > 0 ? std::clamp(along / length, 0.0, 1.0) : 0;
}

// The groups of several kinds of core take no turns: each runs while a thread is on its kind.
PaceFormula::PaceFormula(const CorePlan& plan) : takes_turns_(plan.units.size() == 1) {
    for (const CorePlan::Unit& unit : plan.units) {
        std::set<std::string_view> seen;  // each group repeats the cycles
        for (const std::vector<std::string>& events : unit.groups) {
            const size_t group = values_;
            values_ += 2;
            for (const std::string_view event : events) {
                const auto add = [&](Pace::Count count, double weight) {
                    if (seen.insert(event).second) terms_.push_back({group, values_, count, weight});
                };
                if (event == "cycles") add(Pace::cycles, 1);
                if (event == "instructions") add(Pace::instructions, 1);
                if (event == "cache_misses") add(Pace::misses, 1);
                if (const auto operations = flops_per_count(event)) add(Pace::flops, *operations);
                ++values_;
            }
        }
    }
}

bool PaceFormula::counts_misses() const { return std::ranges::count(terms_, Pace::misses, &Term::count) > 0; }

std::optional<Pace> PaceFormula::between(std::span<const std::uint64_t> before, std::span<const std::uint64_t> after,
                                         double seconds) const {
    if (!(seconds > 0) || after.size() != values_) return std::nullopt;
    const auto step = [&](size_t value) {
        const std::uint64_t from = before.empty() ? 0 : before[value];
        return static_cast<double>(std::max(after[value], from) - from);
    };
    Pace pace;
    for (const Term& term : terms_) {
        const double enabled = step(term.group), running = step(term.group + 1);
        const bool is_partial = takes_turns_ && running < enabled;
        if (is_partial && running == 0) return std::nullopt;
        pace.per_s[term.count] += term.weight * step(term.value) * (is_partial ? enabled / running : 1) / seconds;
    }
    return pace;
}

}  // namespace jobmeter
