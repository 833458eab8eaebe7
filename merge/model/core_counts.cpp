#include "merge/model/core_counts.hpp"

#include <algorithm>
#include <cmath>

namespace jobmeter::merge {
namespace {

const Absent not_counted{"the rank's counters did not include it", "run `jobmeter doctor` on that host"};
const Absent not_on_every_core{"a kind of core that the rank ran on does not count it",
                               "bind the ranks to the performance cores"};
const Absent no_level2{"not every core in the job has top-down level 2", "run on one kind of core"};
const Absent too_few_slots{"too little ran there for the top-down counters to move",
                           "mark a longer stretch of the program",
                           {},
                           Cause::unsampled};
const Absent no_nominal_rate{"the rate of the core's reference clock is unknown", "run `jobmeter doctor` on that host"};
const Absent slow_reference{"the core's reference clock counts far below its stated rate",
                            "run `jobmeter doctor --validate` on that host"};
const Absent no_turn{"its counters got no turn on the hardware there",
                     "mark a longer stretch, stop other profilers, or set kernel.nmi_watchdog=0",
                     {},
                     Cause::unsampled};
const Absent several_vector_lengths{"the length of the rank's SVE vectors changed, or is not known",
                                    "measure each vector length in a run of its own"};
const Absent beyond_any_core{"its count is more than any core can reach, as when another tool resets the counter",
                             "stop other tools that program the core's counters"};

// Well above today's cores, so that only a broken count exceeds them. Some events count all that a queue holds.
constexpr double most_cycles_per_ns = 10, widest_core = 16, most_flops_per_cycle = 128, most_of_any_event = 256;
constexpr double slack_cycles = 1e6;  // for counters that are not read at one instant

// The kernel lets groups take turns every 1 to 4 ms, and a handful of turns may all fall into one phase.
constexpr double few_turns_ns = 20e6;

bool is_thin(double running_ns, double enabled_ns) {
    return running_ns < 0.95 * enabled_ns && (running_ns < few_turns_ns || running_ns < 0.05 * enabled_ns);
}

const Absent* stated_absence(const CorePlan& plan, std::string_view counter) {
    const auto found = plan.unavailable.find(counter);
    return found == plan.unavailable.end() ? nullptr : &found->second;
}

// In the order of `topdown_quantities`.
std::array<double, topdown_quantities.size()> parts_of(const Slots& s) {
    return {s.all,           s.retiring,       s.bad_speculation,  s.frontend_bound,
            s.backend_bound, s.smt_contention, s.heavy_operations, s.branch_mispredicts,
            s.fetch_latency, s.memory_bound};
}
constexpr size_t first_of_level2 = topdown_quantities.size() - level2_quantities.size();

size_t formula_index(std::string_view event) { return std::ranges::find(formula_events, event) - formula_events; }

// Those that the formula gives when each of the unit's events has a count.
Level2 level2_of(const CoreUnit& unit) {
    const auto formula = topdown_method(unit.method).formula;
    if (!formula) return {};
    CoreCounts counts;
    for (const auto& group : unit.groups) {
        for (const std::string& name : group) {
            if (formula_index(name) < counts.values.size()) counts.values[formula_index(name)] = 1;
        }
    }
    const auto parts = parts_of(formula(counts));
    Level2 level2;
    for (size_t i = 0; i < level2.size(); ++i) level2[i] = !std::isnan(parts[first_of_level2 + i]);
    return level2;
}

}  // namespace

// The values of one kind of core over one stretch of time.
class CoreDecoder::Stretch {
public:
    // `as_counted`: the groups stood still only while the threads were on another kind of core.
    Stretch(const CoreKind& kind, std::span<const Count> values, bool as_counted)
        : kind_(kind), values_(values), as_counted_(as_counted) {
        for (const Group& group : kind.groups)
            sure_cycles_ = std::min(sure_cycles_, ran_throughout(group) ? most_cycles(group) : -1);
        cycles_ = count(kind.cycles);
    }

    // An event's count over the whole stretch. A group that took turns is scaled by its share of the cycles, which
    // unlike its share of the time does not depend on the clock rate or on time in the kernel.
    [[gnu::always_inline]] Figure count(std::span<const Place> places) const {
        if (places.empty()) return {};
        // The usual case, which a large merge meets fifty million times.
        const Figure first = Figure::whole(values_[places[0].value]);
        if (places[0].most_per_cycle > 0 && first.known() && first.value() <= places[0].most_per_cycle * sure_cycles_)
            return first;
        return count_with_care(places);
    }

    bool extrapolated() const {
        return !std::ranges::all_of(kind_.groups, [&](const Group& group) { return ran_throughout(group); });
    }

    // The time on a CPU, which includes that in the kernel.
    double enabled_seconds() const { return to_seconds(values_[kind_.groups.front().first_value]); }

private:
    Figure count_with_care(std::span<const Place> places) const {
        double counted = 0, running = 0, enabled = 0, own_cycles = 0;
        bool all_have_cycles = true;
        for (const Place& place : places) {
            const Group& group = kind_.groups[place.group];
            if (is_beyond_any_core(place)) return Figure::missing(beyond_any_core);
            if (ran_throughout(group)) return Figure::whole(values_[place.value]);
            enabled = std::max(enabled, to_double(values_[group.first_value]));
            running += to_double(values_[group.first_value + 1]);
            counted += to_double(values_[place.value]);
            if (group.cycles) own_cycles += to_double(values_[*group.cycles]);
            all_have_cycles = all_have_cycles && group.cycles;
        }
        if (running == 0) return Figure::missing(no_turn);
        const bool by_cycles = all_have_cycles && own_cycles > 0 && cycles_.known();
        const double factor = by_cycles ? cycles_.value() / own_cycles : enabled / running;
        return Figure::whole(1).scaled(counted * factor).estimated_if(is_thin(running, enabled));
    }

    bool is_beyond_any_core(const Place& place) const {
        const Group& group = kind_.groups[place.group];
        const double count = to_double(values_[place.value]);
        return count > (place.most_per_cycle == 0 ? most_ticks(group) : place.most_per_cycle * most_cycles(group));
    }

    double most_ticks(const Group& group) const {
        return most_cycles_per_ns * to_double(values_[group.first_value + 1]) + slack_cycles;
    }
    double most_cycles(const Group& group) const {
        return std::min(most_ticks(group), group.cycles ? to_double(values_[*group.cycles]) + slack_cycles : INFINITY);
    }

    bool ran_throughout(const Group& group) const {
        const Count enabled = values_[group.first_value], running = values_[group.first_value + 1];
        return as_counted_ || (running > 0 && running >= enabled);
    }

    const CoreKind& kind_;
    std::span<const Count> values_;
    bool as_counted_;
    double sure_cycles_ = INFINITY;  // the least of the groups' most_cycles; below 0 if one of them took turns
    Figure cycles_;
};

Level2 level2_of(const CorePlan& plan) {
    Level2 level2;
    for (const CoreUnit& unit : plan.units) level2 |= level2_of(unit);
    return level2;
}

CoreDecoder::CoreDecoder(const CorePlan& plan, const Quantities& quantities, Level2 level2_expected)
    : nominal_hz_(plan.nominal_hz),
      level2_expected_(level2_expected),
      no_cycles_(stated_absence(plan, "cycles")),
      no_ref_cycles_(stated_absence(plan, "ref_cycles")),
      no_topdown_(stated_absence(plan, "topdown")),
      no_flops_(stated_absence(plan, "flops")) {
    std::map<std::string, Quantity, std::less<>> user_events;
    for (const Quantity quantity : quantities.of_cores) {
        if (!is_event(quantity)) continue;
        const std::string_view name = counter_name(quantities, quantity);
        user_events.emplace(name, quantity);
        user_events_.emplace_back(quantity, stated_absence(plan, name));
    }
    size_t value = 0;
    for (const CoreUnit& unit : plan.units) {
        CoreKind& kind = kinds_.emplace_back();
        // Only slots that the core counts itself need no width.
        if (const TopdownMethod method = topdown_method(unit.method); unit.width || method.from_fractions)
            kind.method = method;
        kind.blank = {static_cast<double>(unit.width), plan.smt};
        kind.level2 = level2_of(unit);
        std::map<size_t, std::vector<Place>> places;
        bool is_by_width = true;
        for (const auto& names : unit.groups) {
            Group& group = kind.groups.emplace_back(Group{value});
            value += 2;
            for (const std::string_view name : names) {
                const auto place = [&, at = value++](double most_per_cycle) {
                    return Place{kind.groups.size() - 1, at, most_per_cycle};
                };
                if (const size_t index = formula_index(name); index < std::size(formula_events)) {
                    places[index].push_back(place(name == "cycles" ? 0 : widest_core));
                    kind.blank.values[index] = NAN;
                }
                if (name == "cycles") group.cycles = kind.cycles.emplace_back(place(0)).value;
                if (name == "instructions") kind.instructions.push_back(place(widest_core));
                if (name == "ref_cycles") kind.ref_cycles.push_back(place(0));
                if (name == "aperf" || name == "mperf") (name == "aperf" ? kind.aperf : kind.mperf).push_back(place(0));
                if (const auto own = user_events.find(name); own != user_events.end()) {
                    kind.user_events[own->second].push_back(place(most_of_any_event));
                } else if (const auto operations = flops_per_count(name)) {
                    kind.flops.push_back({place(most_flops_per_cycle / std::max(*operations, 1U)), *operations});
                    is_by_width &= name.starts_with("flops_");
                }
            }
        }
        // Each of Intel's events for vectors counts both precisions, but only single precision fills the most lanes.
        if (kind.flops.size() > 1 && is_by_width)
            kind.single_operations = std::ranges::max(kind.flops, {}, &FlopsTerm::operations).operations;
        kind.events.assign(places.begin(), places.end());
    }
}

void CoreDecoder::decode_topdown(const CoreKind& kind, const Stretch& stretch, Sums& sums) {
    CoreCounts counts = kind.blank, firm = kind.blank;
    const Absent* absent = &too_few_slots;
    bool all_firm = true;
    for (const auto& [index, places] : kind.events) {
        const Figure count = stretch.count(places);
        if (count.why_absent()) absent = count.why_absent();
        if (count.known()) counts.values[index] = count.value();
        if (count.known() && !count.estimated()) firm.values[index] = count.value();
        all_firm = all_firm && !count.estimated();
    }
    const Slots slots = kind.method.formula(counts);
    // What cannot be worked out without the estimated counts is estimated.
    const auto parts = parts_of(slots), firm_parts = all_firm ? parts : parts_of(kind.method.formula(firm));
    for (size_t i = 0; i < parts.size(); ++i) {
        const Quantity quantity = topdown_quantities[i];
        const bool from_recovery = quantity == Quantity::bad_speculation || quantity == Quantity::backend_bound;
        const bool doubted = slots.doubt == Slots::every_share || (slots.doubt == Slots::recovery && from_recovery);
        if (std::isfinite(parts[i])) {
            sums[quantity] = Figure::real(parts[i]).estimated_if(doubted || std::isnan(firm_parts[i]));
        } else if (i < first_of_level2 ? quantity != Quantity::smt_contention : kind.level2[i - first_of_level2]) {
            sums[quantity] = Figure::missing(*absent);
        }
    }
}

void CoreDecoder::decode_kind(const CoreKind& kind, const Stretch& stretch, Sums& sums) const {
    sums[Quantity::cycles] = stretch.count(kind.cycles);
    sums[Quantity::instructions] = stretch.count(kind.instructions);
    Figure ref_cycles = stretch.count(kind.ref_cycles);
    // These two count in the kernel as well, so only their ratio is of use.
    if (const Figure aperf = stretch.count(kind.aperf); aperf.exists()) {
        const Figure below = aperf.known() && aperf.value() == 0 ? Figure::whole(1) : aperf;
        ref_cycles = sums[Quantity::cycles] * ratio(stretch.count(kind.mperf), below, no_turn);
    }
    Figure& unhalted = sums[Quantity::unhalted_seconds];
    unhalted = ratio(ref_cycles, Figure::real(nominal_hz_.value_or(0)), no_nominal_rate);
    if (const Figure& cycles = sums[Quantity::cycles];
        unhalted.known() && cycles.known() &&
        cycles.value() > most_cycles_per_ns * 1e9 * unhalted.value() + slack_cycles)
        unhalted = Figure::missing(slow_reference);
    if (no_ref_cycles_ && kinds_.size() == 1 && sums[Quantity::cycles].known())
        unhalted = Figure::real(stretch.enabled_seconds()).estimated_if(true);
    for (const FlopsTerm& term : kind.flops) {
        const Figure count = stretch.count({&term.place, 1});
        const bool has_no_worth = term.operations == 0 && count.known() && count.value() > 0;
        const Figure flops = has_no_worth ? Figure::missing(several_vector_lengths) : count.times(term.operations);
        sums[Quantity::flops] += flops;
        if (kind.single_operations && term.operations == kind.single_operations) sums[Quantity::single_flops] += flops;
    }
    for (const auto& [quantity, places] : kind.user_events) sums[quantity] = stretch.count(places);
    if (kind.method.formula) decode_topdown(kind, stretch, sums);
}

// Each kind of core counts only while a thread is on it, so only what all kinds together missed is filled in.
bool CoreDecoder::decode_hybrid(std::span<const Count> values, Sums& sums) const {
    double enabled = 0, running = 0;
    std::vector<Quantity> core_quantities = quantity_list<Quantity::cycles, Quantity::memory_bound>();
    for (const auto& [quantity, stated] : user_events_) core_quantities.push_back(quantity);
    std::vector<size_t> kinds_with(core_quantities.size());
    size_t kinds_used = 0;
    for (const CoreKind& kind : kinds_) {
        const size_t first = kind.groups.front().first_value;
        enabled = std::max(enabled, to_double(values[first]));
        if (values[first + 1] == 0) continue;
        running += to_double(values[first + 1]);
        ++kinds_used;
        Sums part;
        decode_kind(kind, Stretch{kind, values, true}, part);
        for (size_t i = 0; i < core_quantities.size(); ++i) {
            sums[core_quantities[i]] += part[core_quantities[i]];
            kinds_with[i] += part[core_quantities[i]].exists();
        }
    }
    if (!kinds_used) {
        decode_kind(kinds_.front(), Stretch{kinds_.front(), values, false}, sums);
        return false;
    }
    // The groups are read one after the other, so their times never match exactly.
    const bool extrapolated = running < 0.99 * enabled;
    for (size_t i = 0; i < core_quantities.size(); ++i) {
        Figure& figure = sums[core_quantities[i]];
        if (extrapolated) figure = figure.scaled(enabled / running).estimated_if(is_thin(running, enabled));
        if (figure.exists() && kinds_with[i] < kinds_used) figure = Figure::missing(not_on_every_core);
    }
    return extrapolated;
}

void CoreDecoder::explain_absent(Sums& sums) const {
    const Absent& fallback = no_cycles_ ? *no_cycles_ : kinds_.size() > 1 ? not_on_every_core : not_counted;
    const auto explain = [&](Quantity quantity, const Absent* stated) {
        if (stated || !sums[quantity].exists()) sums[quantity] = Figure::missing(stated ? *stated : fallback);
    };
    explain(Quantity::cycles, no_cycles_);
    explain(Quantity::instructions, no_cycles_);
    if (!sums[Quantity::unhalted_seconds].known()) explain(Quantity::unhalted_seconds, no_ref_cycles_);
    explain(Quantity::flops, no_flops_);
    for (const auto& [quantity, stated] : user_events_) explain(quantity, stated);

    // Level 1 is all or nothing, so that every share of a sum has the same slots below it.
    const Absent* level1_absent = no_topdown_;
    constexpr auto level1 = quantities_from<Quantity::slots, Quantity::backend_bound>();
    for (const Quantity quantity : level1) {
        if (!level1_absent) level1_absent = sums[quantity].exists() ? sums[quantity].why_absent() : &fallback;
    }
    for (size_t i = 0; i < level2_quantities.size(); ++i) {
        Figure& figure = sums[level2_quantities[i]];
        if (level2_expected_[i] && !figure.exists()) figure = Figure::missing(no_level2);
    }
    if (!level1_absent) return;
    for (const Quantity quantity : topdown_quantities) {
        if (quantity <= level1.back() || sums[quantity].exists()) sums[quantity] = Figure::missing(*level1_absent);
    }
}

Count CoreDecoder::enabled_ns(std::span<const Count> values) const {
    Count longest = 0;
    for (const CoreKind& kind : kinds_) {
        for (const Group& group : kind.groups) longest = std::max(longest, values[group.first_value]);
    }
    return longest;
}

size_t CoreDecoder::group_count() const { return kinds_.empty() ? 0 : kinds_.front().groups.size(); }

bool CoreDecoder::has_fractions() const {
    return std::ranges::any_of(kinds_, [](const CoreKind& kind) { return kind.method.from_fractions; });
}

bool CoreDecoder::decode(std::span<const Count> values, Sums& sums) const {
    bool extrapolated = false;
    if (!values.empty() && kinds_.size() > 1) {
        extrapolated = decode_hybrid(values, sums);
    } else if (!values.empty()) {
        const Stretch stretch{kinds_.front(), values, false};
        decode_kind(kinds_.front(), stretch, sums);
        extrapolated = stretch.extrapolated();
    }
    explain_absent(sums);
    return extrapolated;
}

}  // namespace jobmeter::merge
