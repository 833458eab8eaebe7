// The events behind top-down and FLOPs on each design of core. The formulas are the merge's.
#pragma once

#include "common/hardware/pmu.hpp"
#include "common/hardware/processors.hpp"

namespace jobmeter {

struct CoreEvent {
    std::string name;
    std::uint64_t config;
    bool is_generic = false;  // one of PERF_TYPE_HARDWARE, which the kernel maps
    std::uint64_t config1 = 0, config2 = 0;
};

// Events that must be counted at the same time.
struct Bundle {
    std::vector<CoreEvent> events;
    std::vector<CoreEvent> without_privilege;  // what stands in, where they need one
};

// All its bundles, or nothing.
struct Feature {
    std::string counter;  // its name when it is missing
    std::vector<Bundle> bundles;
    std::string reason, remedy;  // where there are none
};

struct CoreRecipe {
    std::string method = "none";
    int width = 0;
    std::vector<Feature> features;  // beside cycles, the most wanted first
};

CoreEvent cycles_event();

// `pmu` is the core's, where sysfs has one.
CoreRecipe recipe_for(CoreDesign design, Vendor vendor, const std::optional<Pmu>& pmu, bool smt);

}  // namespace jobmeter
