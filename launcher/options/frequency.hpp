// The one control that `jobmeter sweep` varies.
#pragma once

#include "launcher/options/control_text.hpp"

namespace jobmeter {

inline std::string ratio_text(unsigned ratio) { return value_text(swept_control, ratio); }

}  // namespace jobmeter
