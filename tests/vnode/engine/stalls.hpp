// Notices when the host keeps an ordinary thread from running, as it then does the guests.
#pragma once
#include <mutex>
#include <vector>

class StallWatch {
public:
    struct Stall {
        double t0, t1;
    };

    // Starts a thread on each of the host's CPUs, with the caller's priority. They run until the process ends.
    void start();
    std::vector<Stall> stalls() const;

private:
    [[noreturn]] void watch(int cpu);

    mutable std::mutex mutex_;
    std::vector<Stall> stalls_;
};
