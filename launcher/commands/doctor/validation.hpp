// Compares the report of the known load with the work that it did.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

namespace jobmeter {

// Each in the region of that name. The region "rest" shows what the sockets do meanwhile.
struct KnownWork {
    double read = 0, write = 0;  // bytes
    double compute = 0;          // floating-point operations
    double cached = 0;           // the part of the array that fits the last cache
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KnownWork, read, write, compute, cached)

struct Check {
    std::string name, unit;
    std::optional<double> value;  // empty: not measured
    double low, high;
    bool is_against_a_peer = false;  // which may be the one that is wrong

    bool is_outside() const { return value && !(*value >= low && *value <= high); }
    bool fails() const { return is_outside() && !is_against_a_peer; }
};

std::vector<Check> validate(const nlohmann::json& report, const KnownWork& work);

}  // namespace jobmeter
