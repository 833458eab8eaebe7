// The one table from which every output takes a metric's name, unit and value.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "merge/base/quantities.hpp"

namespace jobmeter::merge {

enum class MetricKind {
    sum,    // adds up over sockets, ranks and exclusive parts
    time,   // a mean or an extreme over ranks or sockets
    rate,   // a sum over time_s
    ratio,  // of two sums
    share,  // of all pipeline slots, from 0 to 1
    index,  // of a rank or a world
};

struct Metric {
    std::string_view name, unit;
    MetricKind kind;
    std::string_view topic;  // what the summary calls it when it is missing; empty if another metric says it all
    std::string_view formula;
    std::optional<Quantity> quantity;  // that it shows unchanged,
    Figure (*derive)(const Sums&);     // or else how it follows from several

    // Does not exist where its quantities do not, as a rank's energy.
    Figure of(const Sums& sums) const {
        const Figure figure = quantity ? sums[*quantity] : derive(sums);
        return figure.estimated_if(kind == MetricKind::rate && sums.ranks_took_turns);
    }
};

std::span<const Metric> built_in_metrics();

inline constexpr std::string_view event_formula = "count of the event given with --event";

// The built-in ones, then one for each event, whose name stays in `quantities`.
std::vector<Metric> metrics_of_run(const Quantities& quantities);

const Metric& metric_named(std::string_view name);
inline constexpr std::string_view exclusive_prefix = "exclusive_";  // of a CSV column
bool names_a_metric_or_column(std::string_view name);
std::string_view name_of(MetricKind kind);

// Whether the top-down counts give a level-1 share far outside 0 to 1, which means that the formula does not fit.
bool shares_are_impossible(const Sums& sums);
extern const Absent impossible_shares;

}  // namespace jobmeter::merge
