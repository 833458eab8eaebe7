#pragma once

#include <string>

#include "merge/model/model.hpp"

namespace jobmeter::merge {

// The summary's tree of regions, with its legend.
std::string region_table(const Model& model);

// The same rows with the mesh's traffic and the user's events, in as many tables as they need.
std::string count_tables(const Model& model);

}  // namespace jobmeter::merge
