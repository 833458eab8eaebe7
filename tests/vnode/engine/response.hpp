// How fast a program ran, and what its package took, as measured on real processors at several frequencies.
#pragma once
#include <vector>

struct HzRange {
    double min, max;
};

struct Response {
    struct Point {
        double hz, seconds, watts;
    };
    // What the program does under some limits. A clock that its table does not vary is 0.
    struct State {
        double core_hz, uncore_hz, pace, watts;
    };

    bool empty() const { return core.empty() && uncore.empty(); }
    State under(HzRange core_limits, HzRange uncore_limits, double most_watts) const;

    // Ascending. Each was measured with the other clock at its last point, which is also the default.
    std::vector<Point> core, uncore;
};
