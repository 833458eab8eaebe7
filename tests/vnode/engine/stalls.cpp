#include "stalls.hpp"

#include <sched.h>

#include <thread>

#include "bench.hpp"

namespace {

constexpr std::chrono::duration<double> stall_watch_nap{0.004};
constexpr double shortest_stall_s = 0.005;

}  // namespace

void StallWatch::start() {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0) return;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
        if (CPU_ISSET(cpu, &allowed)) std::thread(&StallWatch::watch, this, cpu).detach();
}

std::vector<StallWatch::Stall> StallWatch::stalls() const {
    std::lock_guard lock(mutex_);
    return stalls_;
}

void StallWatch::watch(int cpu) {
    cpu_set_t own{};
    CPU_SET(cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
    for (double awake = monotonic_seconds();;) {
        const double due = awake + stall_watch_nap.count();
        std::this_thread::sleep_for(stall_watch_nap);
        awake = monotonic_seconds();
        if (awake - due < shortest_stall_s) continue;
        std::lock_guard lock(mutex_);
        stalls_.push_back({due, awake});
    }
}
