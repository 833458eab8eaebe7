#include <fmt/format.h>
#include <sched.h>

#include <thread>

#include "common/os/kernel.hpp"
#include "launcher/commands/doctor/doctor.hpp"
#include "launcher/commands/doctor/validation.hpp"
#include "launcher/commands/own_job.hpp"

namespace jobmeter {
namespace {

constexpr Nanoseconds brief_time = 200 * millisecond, known_time = 500 * millisecond;

// Returns how many operations it did: a multiplication and an addition on each of several independent values.
double compute_a_little() {
    constexpr int rounds = 100000, lanes = 8;
    static volatile double kept = 1;
    double values[lanes];
    for (double& value : values) value = kept;
    for (int round = 0; round < rounds; ++round) {
        for (double& value : values) value = value * 0.999 + 0.001;
    }
    for (const double value : values) kept = value;
    return 2.0 * rounds * lanes;
}

// Jumps on the bits of a random sequence, so that a core foresees only half of the jumps.
double branch_a_little() {
    static std::uint64_t bits = 1;
    for (int round = 0; round < 100000; ++round) {
        bits = bits * 6364136223846793005 + 1442695040888963407;
        if (bits >> 63) asm volatile("nop");  // which the compiler cannot turn into arithmetic
    }
    return 1;
}

template <class Step>
double repeat_for(Nanoseconds time, Step step) {
    double work = 0;
    for (const Nanoseconds end = clock_ns() + time; clock_ns() < end;) work += step();
    return work;
}

}  // namespace

int run_known_load(const std::string& kind) {
    if (kind == "rest") return usleep(100 * millisecond / microsecond);
    if (kind == "pause") return usleep(300 * millisecond / microsecond);
    if (kind == "brief") return repeat_for(brief_time, compute_a_little) > 0 ? 0 : 1;

    Kernel kernel;
    kernel.bind_this_thread({std::max(sched_getcpu(), 0)});
    const LoadMarkers markers;
    LargeArray array;
    KnownWork work{.cached = static_cast<double>(last_cache_bytes(kernel)) / static_cast<double>(array.bytes())};
    markers.in_region("rest", [] { std::this_thread::sleep_for(std::chrono::nanoseconds(known_time)); });
    markers.in_region("read", [&] { work.read = repeat_for(known_time, [&] { return array.read(), array.bytes(); }); });
    markers.in_region("write",
                      [&] { work.write = repeat_for(known_time, [&] { return array.write(), array.bytes(); }); });
    markers.in_region("compute", [&] { work.compute = repeat_for(known_time, compute_a_little); });
    markers.in_region("branch", [] { repeat_for(brief_time, branch_a_little); });
    fmt::print("{}\n", nlohmann::json(work).dump());
    return 0;
}

}  // namespace jobmeter
