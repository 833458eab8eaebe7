#pragma once

#include <filesystem>
#include <string>

namespace jobmeter::merge {

// See diff() in merge.hpp.
std::string compare_runs(const std::filesystem::path& a, const std::filesystem::path& b, bool as_json);

}  // namespace jobmeter::merge
