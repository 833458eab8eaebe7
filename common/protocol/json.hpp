// JSON as messages spell it.
#pragma once

#include <nlohmann/json.hpp>

#include "common/protocol/messages.hpp"

namespace jobmeter {

using Json = nlohmann::json;

inline void to_json(Json& json, const Missing& missing) {
    json = {{"counter", missing.counter},
            {"reason", missing.reason},
            {"remedy", missing.remedy},
            {"cause", cause_name(missing.cause)}};
}

// A node's own agent may be older than the causes.
inline void from_json(const Json& json, Missing& missing) {
    json.at("counter").get_to(missing.counter);
    json.at("reason").get_to(missing.reason);
    json.at("remedy").get_to(missing.remedy);
    missing.cause = cause_named(json.value("cause", ""));
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CorePlan::Unit, method, width, groups)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CorePlan, units, smt, exclude_kernel, nominal_hz, unavailable)

// Percent-encodes every string, since names and paths are any bytes.
std::string dump_encoded(Json value);

}  // namespace jobmeter
