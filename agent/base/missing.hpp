#pragma once

#include <string>

namespace jobmeter {

// Why a counter is not measured, and the narrowest way to get it.
struct Missing {
    std::string counter, reason, remedy;

    bool operator==(const Missing&) const = default;
};

}  // namespace jobmeter
