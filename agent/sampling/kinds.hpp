// The sums of the split once more, with a column for each kind of visit to a region: see docs/method.md. A visit's
// pace is often known only when it ends, so samples wait here before they are added.
#pragma once

#include <deque>

#include "agent/sampling/miss_shares.hpp"
#include "agent/sampling/occupancy.hpp"
#include "agent/sampling/pace.hpp"

namespace jobmeter {

class Kinds {
public:
    static constexpr size_t most_of_a_region = 12, most_known = 256;
    // Each save goes through all that waits.
    static constexpr size_t most_waiting_samples = 128, most_waiting_pieces = 4096;

    struct Kind {
        size_t column;             // of its region
        std::optional<Pace> pace;  // none for the time in which the region's pace was not known
        double measurements = 1;   // of which the pace is the mean

        // Whether the pace says what the rank did: it did not mostly sleep, or work in the kernel.
        bool is_seen() const { return pace && pace->per_s[Pace::cycles] >= 4e8; }
    };

    struct Totals {
        SplitSums sums;  // its columns are the kinds
        // By kind. A second at a pace that may be off by a tenth adds a tenth to the doubt.
        std::vector<double> doubt;
        MissShares by_misses;
    };

    struct Owner {
        int slot;
        float weight, on_socket;  // its part of the socket's ranks, and the part of its CPUs that lie on the socket
    };

    // What is known of a rank's visits to one region.
    struct Visits;

    void set_usual_per_miss(std::span<const double> counts) { totals_.by_misses.set_usual(counts); }
    void begin_sample(double length, std::span<const double> steps);
    // Ranks come in the order of their slots. The piece gets the pace that was last measured in `visits`, if any.
    void add(const Owner& owner, const Occupancy::Piece& piece, const Visits* visits, double doubt_if_unknown);
    // A piece whose pace no reading can tell, not even later.
    void add_unknowable(const Owner& owner, const Occupancy::Piece& piece);
    // The rank's pace in the latest `seconds` that it spent in this column. Those of a `whole_visit` have ended.
    void measured(int slot, size_t column, Visits& visits, const Pace& pace, double seconds, double doubt,
                  bool whole_visit);

    const std::vector<Kind>& all() const { return kinds_; }
    bool knows_any() const { return known_ > 0; }
    // With the samples that still wait.
    Totals totals() const;

private:
    // A pace between those of two kinds, which may be the same.
    struct Blend {
        std::uint32_t first = 0, second = 0;
        float of_second = 0, doubt = 1;
    };
    struct Piece {
        Owner owner;
        std::uint32_t column;
        float seconds;
        Blend blend;
        bool is_measured = false;
    };
    struct Sample {
        double length;
        std::vector<double> steps;
        std::vector<Piece> pieces;
    };
    // A running mean of the distance between two paces.
    struct Change {
        double mean, weight;
        void add(double distance) { mean += (distance - mean) / (weight = std::min(weight + 1, 32.0)); }
    };
    struct Region {
        bool exists = false;
        std::uint32_t unknown = 0;
        std::vector<std::uint32_t> known;
        Change in_a_visit{0.06, 4}, between_visits{0.5, 1};
    };

    Region& region_of(size_t column);
    Blend sort(size_t column, const Pace& pace, bool deserves_a_kind);
    Blend join(Blend blend, const Pace& pace);
    Blend with_doubt(size_t column, Blend blend, double doubt);
    void add_to(Totals& totals, const Sample& sample) const;

    std::vector<Kind> kinds_;
    std::vector<Region> regions_;                // by column
    mutable std::vector<size_t> place_of_kind_;  // scratch for add_to()
    size_t known_ = 0, waiting_pieces_ = 0;
    double most_misses_per_s_ = 0;
    std::deque<Sample> waiting_;
    Totals totals_;
};

struct Kinds::Visits {
    // What every sample needs comes first.
    bool is_known = false, pace_is_of_this_visit = false;
    Blend blend;
    Pace pace;  // as last measured
};

}  // namespace jobmeter
