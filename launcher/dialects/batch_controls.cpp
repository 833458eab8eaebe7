#include "launcher/dialects/batch_controls.hpp"

#include <fmt/format.h>

namespace jobmeter {

std::string batch_remedy(const Environment& environment, const Control& control, std::optional<StepRange> wanted,
                         Cause cause) {
    if (cause != Cause::denied || !control.slurm_option || !environment.contains("SLURM_JOB_ID")) return "";
    const auto khz = [&](unsigned steps) { return fmt::format("{:.0f}", steps * control.step / 1e3); };
    // With a single value, Slurm needs the governor `userspace`, which many drivers lack. A range needs one named.
    const std::string value = wanted ? khz(wanted->min) + "-" + khz(wanted->max) : "KHZ-KHZ";
    return fmt::format("use srun {}={}:Performance in place of this option, which needs no privilege; or ",
                       control.slurm_option, value);
}

}  // namespace jobmeter
