#pragma once

#include <filesystem>
#include <string>

#include "merge/base/workers.hpp"

namespace jobmeter::merge::study {

// See diff() in merge.hpp.
std::string side_by_side(const std::filesystem::path& a, const std::filesystem::path& b, bool as_json,
                         Workers& workers);

}  // namespace jobmeter::merge::study
