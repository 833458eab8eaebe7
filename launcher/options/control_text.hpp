// A control's values as users type them. The parsers throw Error.
#pragma once

#include <string>
#include <vector>

#include "common/protocol/controls.hpp"

namespace jobmeter {

// "--NAME"
std::string option_of(const Control& control);

// "1.8GHz", "1800 MHz", or a range: "1.2GHz:2GHz".
StepRange parse_range(const Control& control, std::string_view text);

// "FIRST:LAST:STEP", or a list: "1.2GHz,2GHz". In steps, and in rising order.
std::vector<unsigned> parse_series(const Control& control, std::string_view text);

// "1.8GHz"
std::string value_text(const Control& control, unsigned steps);

}  // namespace jobmeter
