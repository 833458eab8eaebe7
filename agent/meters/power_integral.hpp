// Turns the readings of a power meter into energy. Each reading stands until the next one.
#pragma once

#include <optional>

#include "common/os/clock.hpp"

namespace jobmeter {

class PowerIntegral {
public:
    // Until set_window is called, and for a meter that does not tell.
    static constexpr Nanoseconds assumed_window = 200 * millisecond;
    // A meter that has kept moving, and then repeats itself to the milliwatt for this long, has failed: Linux's driver
    // gives the last value again when the firmware does not answer.
    static constexpr Nanoseconds longest_repeat = 5 * second;

    explicit PowerIntegral(bool may_rest) : may_rest_(may_rest) {}

    // The time over which a reading is a mean.
    void set_window(Nanoseconds window) { window_ = window; }
    Nanoseconds window() const { return window_; }

    // A reading that cannot be true is passed over.
    void add(Nanoseconds at, double watts);

    double joules(Nanoseconds now);
    // Whether the last reading can still stand for the present.
    bool is_fresh(Nanoseconds now) const;
    // Whether it has come back after that time from a silence, as when the agent was held up.
    bool has_resumed_since(Nanoseconds time) const { return resumed_at_ > time; }
    // The window, or else how long a value was seen to stand: firmware may be slower, and the driver has a cache.
    Nanoseconds period() const;

private:
    Nanoseconds patience() const { return 4 * window_ + 100 * millisecond; }

    bool may_rest_;
    Nanoseconds window_ = assumed_window, integrated_to_ = 0, resumed_at_ = 0;
    std::optional<Nanoseconds> read_at_;
    double watts_ = 0, joules_ = 0;
    Nanoseconds standing_ = 0;                // the present value
    double stood_s_ = 0, stood_squares_ = 0;  // the earlier ones
    unsigned long changes_ = 0;
};

}  // namespace jobmeter
