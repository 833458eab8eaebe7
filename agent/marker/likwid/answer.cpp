// The wrapper's placeholders are for codes that test them. A LIKWID that is linked statically or opened by dlopen gets
// its markers itself, and must not take them for likwid-perfctr's and go for the counters.
#include "agent/marker/annotations/variables.hpp"
#include "agent/marker/preload/bare.hpp"
#include "agent/marker/preload/markers.hpp"

namespace jobmeter::annotations {

// LIKWID stays idle if any one of its variables is missing.
char* answer_for(const char* variable, char* value) {
    if (!value || !preload::equal(variable, "LIKWID_EVENTS") || !preload::equal(value, "JOBMETER")) return value;
    const preload::ErrorsKept errors_kept;
    return asker_has(variable, "Running without Marker API") ? nullptr : value;
}

}  // namespace jobmeter::annotations
