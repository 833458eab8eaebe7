// A job that was submitted from a measured script inherits the preloaded library, but has to reach its own LIKWID.
#pragma once

#include <atomic>

namespace jobmeter::likwid {

class RealFunction {
public:
    constexpr explicit RealFunction(const char* name) : name_(name) {}

    // Null if the program has no LIKWID.
    void* find() { return is_known_ ? address_.load() : look_up(); }

private:
    void* look_up();

    const char* name_;
    std::atomic<void*> address_{};
    std::atomic<bool> is_known_{};
};

}  // namespace jobmeter::likwid
