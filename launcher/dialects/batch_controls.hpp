// The controls that a batch system holds for any user.
#pragma once

#include "common/protocol/controls.hpp"
#include "common/record/missing.hpp"
#include "launcher/process/host.hpp"

namespace jobmeter {

// What goes before the remedy of a refused control: empty, unless the user lacks a right that this job's batch system
// does not ask for.
std::string batch_remedy(const Environment& environment, const Control& control, std::optional<StepRange> wanted,
                         Cause cause);

}  // namespace jobmeter
