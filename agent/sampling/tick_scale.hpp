// Relates the markers' ticks to CLOCK_MONOTONIC, by watching both from the agent's start on.
#pragma once

#include <algorithm>

#include "common/os/kernel.hpp"
#include "common/protocol/tables.hpp"

namespace jobmeter {

struct Instant {
    Nanoseconds ns = 0;
    marker::Ticks ticks = 0;
};

class TickScale {
public:
    using Tsc = marker::Ticks (*)();
    TickScale(Kernel& kernel, bool from_tsc, Tsc tsc = marker::read_tsc_in_order)
        : kernel_(kernel), from_tsc_(from_tsc), tsc_(tsc), first_(read()) {}

    Instant now() {
        const Instant instant = read();
        if (from_tsc_ && instant.ticks > first_.ticks) {
            ns_per_tick_ =
                static_cast<double>(instant.ns - first_.ns) / static_cast<double>(instant.ticks - first_.ticks);
        }
        return instant;
    }

    marker::Ticks ticks_at(Nanoseconds past) {
        const Instant instant = now();
        const Nanoseconds ago = instant.ns - std::clamp<Nanoseconds>(past, 0, instant.ns);
        return instant.ticks - static_cast<marker::Ticks>(static_cast<double>(ago) / ns_per_tick_);
    }

    double ns_per_tick() const { return ns_per_tick_; }

    // Of one reading of the markers' clock.
    double read_cost_ns() const {
        constexpr int reads = 200;
        Nanoseconds best = second;
        for (int round = 0; round < 3; ++round) {
            const Nanoseconds began = clock_ns();
            for (int count = 0; count < reads; ++count)
                [[maybe_unused]] volatile auto ticks = marker::read_ticks(from_tsc_);
            best = std::min(best, clock_ns() - began);
        }
        return static_cast<double>(best) / reads;
    }

private:
    // Once more if something came between the two clocks.
    Instant read() const {
        for (int attempt = 0;; ++attempt) {
            const Nanoseconds before = kernel_.now();
            if (!from_tsc_) return {before, static_cast<marker::Ticks>(before)};
            const marker::Ticks ticks = tsc_();
            const Nanoseconds after = kernel_.now();
            if (after - before < microsecond || attempt == 3) return {before + (after - before) / 2, ticks};
        }
    }

    Kernel& kernel_;
    bool from_tsc_;
    Tsc tsc_;
    Instant first_;
    double ns_per_tick_ = 1;
};

}  // namespace jobmeter
