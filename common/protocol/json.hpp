// JSON as messages and records spell it.
#pragma once

#include <nlohmann/json.hpp>

#include "common/protocol/messages.hpp"

namespace jobmeter {

using Json = nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Missing, counter, reason, remedy)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CorePlan::Unit, method, width, groups)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CorePlan, units, smt, exclude_kernel, nominal_hz, unavailable)

// Percent-encodes every string, since names and paths are any bytes.
std::string dump_encoded(Json value);

// The reverse. Throws Json::exception.
Json parse_encoded(std::string_view text);

}  // namespace jobmeter
