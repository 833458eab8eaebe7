#pragma once

#include <cstdint>
#include <ctime>

namespace jobmeter {

using Nanoseconds = std::int64_t;

constexpr Nanoseconds microsecond = 1000, millisecond = 1000 * microsecond, second = 1000 * millisecond;

inline Nanoseconds clock_ns(clockid_t clock = CLOCK_MONOTONIC) {
    timespec time{};
    clock_gettime(clock, &time);
    return time.tv_sec * second + time.tv_nsec;
}

inline double in_seconds(Nanoseconds time) { return static_cast<double>(time) / second; }

inline timespec as_timespec(Nanoseconds time) { return {time / second, time % second}; }

// For poll(): rounded up, and 0 once the deadline has passed.
inline int milliseconds_until(Nanoseconds deadline) {
    const Nanoseconds left = deadline - clock_ns();
    return left > 0 ? static_cast<int>((left + millisecond - 1) / millisecond) : 0;
}

}  // namespace jobmeter
