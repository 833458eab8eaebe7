#include "agent/marker/likwid/real_likwid.hpp"

#include <algorithm>
#include <cstdlib>

#include "agent/marker/preload/bare.hpp"
#include "agent/marker/preload/markers.hpp"
#include "common/protocol/tables.hpp"

namespace jobmeter::likwid {
namespace {

using preload::after;
using preload::equal;

// The wrapper's placeholders would wake LIKWID. Not by unsetenv, which bash replaces with one that is not ready yet.
[[gnu::constructor]] void forget_placeholders_of_ended_run() {
    const auto is_placeholder = [](const char* entry) {
        return equal(entry, "LIKWID_EVENTS=JOBMETER") || equal(entry, "LIKWID_FILEPATH=/dev/null/jobmeter");
    };
    char** end = environ;
    while (end && *end) ++end;
    const auto count = std::count_if(environ, end, is_placeholder);
    if (count == 0 || preload::run_is_live(secure_getenv(marker::rank_variable))) return;
    // The other two look like a user's own, and may be if one of these is.
    const auto is_ours = [&](const char* entry) {
        return is_placeholder(entry) ||
               (count > 1 && (equal(entry, "LIKWID_MODE=1") || after(entry, "LIKWID_THREADS=")));
    };
    std::fill(std::remove_if(environ, end, is_ours), end, nullptr);
}

}  // namespace

void* RealFunction::look_up() {
    const preload::ErrorsKept errors_kept;
    forget_placeholders_of_ended_run();  // another library's constructor may mark before ours has run
    void* found = dlsym(RTLD_NEXT, name_);
    // A plug-in's libraries are not among the next ones.
    if (void* library = found ? nullptr : dlopen("liblikwid.so.5", RTLD_LAZY | RTLD_NOLOAD))
        found = dlsym(library, name_);
    address_ = found;
    is_known_ = true;
    return found;
}

}  // namespace jobmeter::likwid
