#pragma once

#include <span>
#include <vector>

#include "merge/input/record.hpp"
#include "merge/model/topdown.hpp"

namespace jobmeter::merge {

bool counts_level2(const CorePlan& plan);

// Turns the raw values of one plan into the core quantities.
class CoreDecoder {
public:
    // With `level2_expected`, a core that lacks level 2 has it missing, so that no sum passes over that core.
    CoreDecoder(const CorePlan& plan, const Quantities& quantities, bool level2_expected);

    // Sets every core quantity that exists. Returns whether some were extrapolated from a part of the time.
    bool decode(std::span<const Count> values, Sums& sums) const;

    // The longest time for which any group was enabled.
    Count enabled_ns(std::span<const Count> values) const;

private:
    struct Place {
        size_t group = 0, value = 0;
    };
    struct Group {
        size_t first_value = 0;
        std::optional<size_t> cycles;
    };
    struct FlopsTerm {
        Place place;
        Count operations = 0;
    };
    struct CoreKind {
        TopdownFormula formula = nullptr;
        Pipeline pipeline;
        std::vector<Group> groups;
        std::vector<std::pair<Event, std::vector<Place>>> events;
        std::vector<Place> cycles;
        std::vector<FlopsTerm> flops;
        std::map<Quantity, std::vector<Place>> user_events;
    };
    class Stretch;

    void decode_kind(const CoreKind& kind, const Stretch& stretch, Sums& sums) const;
    bool decode_hybrid(std::span<const Count> values, Sums& sums) const;
    void explain_absent(Sums& sums) const;

    std::vector<CoreKind> kinds_;
    std::vector<std::pair<Quantity, const Absent*>> user_events_;  // of the run, with why the plan lacks each
    std::optional<double> nominal_hz_;
    bool level2_expected_;
    const Absent *no_cycles_, *no_ref_cycles_, *no_topdown_, *no_flops_;  // as the plan says; else null
};

}  // namespace jobmeter::merge
