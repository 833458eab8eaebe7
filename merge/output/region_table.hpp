#pragma once

#include <string>

#include "merge/model/model.hpp"

namespace jobmeter::merge {

// The summary's tree of regions, with its legend.
std::string region_table(const Model& model);

}  // namespace jobmeter::merge
