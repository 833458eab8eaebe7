// libjobmeter-likwid: LIKWID's marker functions, as jobmeter's regions.
#include "agent/marker/preload/markers.hpp"

#include <pthread.h>
#include <sched.h>
#include <search.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "agent/marker/likwid/real_likwid.hpp"
#include "common/os/clock.hpp"

#pragma GCC visibility push(default)
#include "agent/marker/likwid/likwid-marker.h"
#pragma GCC visibility pop

namespace jobmeter::likwid {
namespace {

using preload::markers;

// What a thread may ask about its own region.
struct Tally {
    const char* tag;  // its text follows in the same allocation
    bool is_running;
    Nanoseconds started_at, time;
    long calls;
};

pthread_key_t tallies_key;  // each thread's search tree
bool has_tallies_key;

// Another library's constructor may mark before one of ours could run.
bool make_tallies_key() {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] {
        has_tallies_key = pthread_key_create(&tallies_key, [](void* tree) { tdestroy(tree, std::free); }) == 0;
    });
    return has_tallies_key;
}

int compare_tags(const void* a, const void* b) {
    return std::strcmp(static_cast<const Tally*>(a)->tag, static_cast<const Tally*>(b)->tag);
}

// Null when the markers are not active.
Tally* tally_of(const char* tag) {
    if (!tag || !markers.are_active() || !make_tallies_key()) return nullptr;
    void* tree = pthread_getspecific(tallies_key);
    const Tally wanted{tag};
    if (void* node = tfind(&wanted, &tree, compare_tags)) return *static_cast<Tally**>(node);

    const size_t size = std::strlen(tag) + 1;
    auto* tally = static_cast<Tally*>(std::malloc(sizeof(Tally) + size));
    if (!tally) return nullptr;
    *tally = {static_cast<char*>(std::memcpy(static_cast<void*>(tally + 1), tag, size))};
    if (!tsearch(tally, &tree, compare_tags)) {
        std::free(tally);
        return nullptr;
    }
    pthread_setspecific(tallies_key, tree);
    return tally;
}

void say_reset_is_not_reported() {
    static std::atomic<bool> said;
    if (said.exchange(true)) return;
    preload::say_in_first_rank("the program resets a LIKWID region, but the report keeps the calls before the reset",
                               "give the warm-up another tag, or no markers");
}

}  // namespace
}  // namespace jobmeter::likwid

using namespace jobmeter;
using namespace jobmeter::likwid;

// Outside a run, the call goes to the program's own LIKWID if it has one.
#define LEAVE_TO_LIKWID(function, ...)                              \
    static constinit RealFunction real(#function);                  \
    if (void* found = markers.are_active() ? nullptr : real.find()) \
    return reinterpret_cast<decltype(&(function))>(found)(__VA_ARGS__)

void likwid_markerInit() { LEAVE_TO_LIKWID(likwid_markerInit); }
void likwid_markerThreadInit() { LEAVE_TO_LIKWID(likwid_markerThreadInit); }
void likwid_markerNextGroup() { LEAVE_TO_LIKWID(likwid_markerNextGroup); }
void likwid_markerClose() { LEAVE_TO_LIKWID(likwid_markerClose); }

int likwid_markerWriteFile(const char* path) {
    LEAVE_TO_LIKWID(likwid_markerWriteFile, path);
    return markers.are_active() ? 0 : -EFAULT;
}

int likwid_markerRegisterRegion(const char* tag) {
    LEAVE_TO_LIKWID(likwid_markerRegisterRegion, tag);
    return tally_of(tag) ? 0 : -EFAULT;
}

int likwid_markerStartRegion(const char* tag) {
    LEAVE_TO_LIKWID(likwid_markerStartRegion, tag);
    Tally* tally = tally_of(tag);
    if (!tally) return -EFAULT;
    if (tally->is_running) return 0;  // these regions do not recurse: one stop ends it
    tally->is_running = true;
    markers.begin(tag);
    tally->started_at = clock_ns();
    return 0;
}

int likwid_markerStopRegion(const char* tag) {
    LEAVE_TO_LIKWID(likwid_markerStopRegion, tag);
    Tally* tally = tally_of(tag);
    if (!tally) return -EFAULT;
    const Nanoseconds now = clock_ns();
    markers.end(tag);  // also without a start, so that the report warns of it
    if (!tally->is_running) return -EFAULT;
    tally->is_running = false;
    tally->time += now - tally->started_at;
    ++tally->calls;
    return 0;
}

int likwid_markerResetRegion(const char* tag) {
    LEAVE_TO_LIKWID(likwid_markerResetRegion, tag);
    Tally* tally = tally_of(tag);
    if (!tally || tally->is_running) return -EFAULT;
    if (tally->calls > 0) say_reset_is_not_reported();
    *tally = {tally->tag};
    return 0;
}

void likwid_markerGetRegion(const char* tag, int* event_count, double* events, double* seconds, int* calls) {
    LEAVE_TO_LIKWID(likwid_markerGetRegion, tag, event_count, events, seconds, calls);
    const Tally* found = tally_of(tag);
    const Tally tally = found ? *found : Tally{};
    if (event_count) *event_count = 0;
    if (seconds) *seconds = static_cast<double>(tally.time) / second;
    if (calls) *calls = static_cast<int>(std::min<long>(tally.calls, INT_MAX));
}

int likwid_getProcessorId() {
    LEAVE_TO_LIKWID(likwid_getProcessorId);
    return sched_getcpu();
}

int likwid_pinThread(int cpu) {
    LEAVE_TO_LIKWID(likwid_pinThread, cpu);
    cpu_set_t cpus{};
    CPU_SET(cpu, &cpus);
    return sched_setaffinity(0, sizeof cpus, &cpus) == 0;
}

int likwid_pinProcess(int cpu) {
    LEAVE_TO_LIKWID(likwid_pinProcess, cpu);
    return likwid_pinThread(cpu);
}
