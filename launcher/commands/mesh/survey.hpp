// `jobmeter mesh`: has each core read memory in turn, while a small job of its own counts the mesh.
#pragma once

#include "launcher/commands/mesh/die_map.hpp"

namespace jobmeter {

// For each socket of the cpuset. Shows progress on a terminal. Throws Error where the mesh cannot be counted.
std::vector<DieMap> survey_dies();

}  // namespace jobmeter
