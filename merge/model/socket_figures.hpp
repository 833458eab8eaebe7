// A socket's counters: whether to believe each, its total, and its regions' parts.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "merge/input/run.hpp"
#include "merge/model/mesh.hpp"
#include "merge/model/tally.hpp"

namespace jobmeter::merge {

// Whether this energy is doubted only for being what a meter of the whole socket reads beyond the package.
bool is_remainder(const Run& run, const RunSocket& socket, Quantity quantity);

class SocketFigures {
public:
    SocketFigures(const Run& run, const std::vector<Mirrored>& mirrored);

    Sums total(const RunSocket& socket) const;

    // The highest rate, per second, at which the socket was seen to count.
    double peak(const RunSocket& socket, Quantity quantity) const;

    // Adds one record's parts to `regions`, which are by the record's region. Leaves the inclusive region 0 alone.
    void add_parts(size_t record, std::vector<RegionTallies>& regions) const;

private:
    // A stall or a counter's own steps matter by their part in `whole`, as a script's step may be very short.
    Figure counter_total(size_t record, Quantity quantity, const RunSocket& whole) const;

    const Run& run_;
    const std::vector<Mirrored>& mirrored_;
    std::set<Quantity> somewhere_;
    std::map<std::pair<size_t, Quantity>, double> late_;  // by socket: how much a power meter may show too late
};

inline bool counts_for_job(const RunSocket& socket, Quantity quantity) {
    return !socket.members.empty() || !std::ranges::count(only_with_ranks, quantity);
}

// Parts in proportion to `fractions`. Those of a count add up to it exactly.
std::vector<Figure> apportion(const Figure& total, const std::vector<double>& fractions);

}  // namespace jobmeter::merge
