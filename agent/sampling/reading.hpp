#pragma once

#include "agent/meters/source.hpp"
#include "common/os/kernel.hpp"

namespace jobmeter {

struct Reading {
    Nanoseconds at = 0;                 // when it ended
    std::vector<std::uint64_t> values;  // what the meter gives for each group in turn
    int error = 0;
    Nanoseconds took = 0;

    Nanoseconds middle() const { return at - took / 2; }
};

// These touch nothing but the hardware, so that a thread which blocks in one can be left behind.
Reading read_source(Kernel& kernel, const Source& source);
// The factor that the source's unit register gives, or 0 if that cannot be read.
double read_unit(Kernel& kernel, const Source& source);

}  // namespace jobmeter
