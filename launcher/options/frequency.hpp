// Uncore frequencies as users type them. The parsers throw Error.
#pragma once

#include "common/protocol/request.hpp"

namespace jobmeter {

// "1.8GHz", "1800 MHz", or a range: "1.2GHz:2GHz".
UncoreRatios parse_uncore_frequency(std::string_view text);

// "FIRST:LAST:STEP", or a list: "1.2GHz,2GHz". In rising order.
std::vector<unsigned> parse_uncore_sweep(std::string_view text);

// "1.8GHz"
std::string ratio_text(unsigned ratio);

}  // namespace jobmeter
