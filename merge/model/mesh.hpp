// The mesh's true directions. Every second column of a die is a mirror image, whose counters swap left and right.
#pragma once

#include <algorithm>
#include <vector>

#include "merge/input/run.hpp"

namespace jobmeter::merge {

enum class Mirrored { unknown, odd, even };

// For each of the run's sockets.
std::vector<Mirrored> find_mirrored_columns(const Run& run);

inline bool is_sideways(Quantity counter) { return std::ranges::count(sideways_counters, counter); }

// The quantity to which a record's counter adds: itself, unless it is one of the mesh's sideways counters.
Quantity true_quantity(Quantity counter, Mirrored mirrored);

struct ChaTraffic {
    const Cha* cha;
    std::array<Figure, mesh_directions.size()> bytes;
};

// Null without --mesh.
const Mesh* mesh_of(const Run& run, const RunSocket& socket);

// In true directions where those are known. Missing where the socket's `totals` are.
std::vector<ChaTraffic> cha_traffic(const Run& run, const RunSocket& socket, Mirrored mirrored, const Sums& totals);

}  // namespace jobmeter::merge
