#include "agent/sampling/reading.hpp"

#include <cerrno>

#include "agent/meters/routes.hpp"

namespace jobmeter {

Reading read_source(Kernel& kernel, const Source& source) {
    Reading reading;
    CpuSet home, here;
    const Nanoseconds began = kernel.now();
    for (const CounterGroup& group : source.groups) {
        if (group.read_on != here) {
            if (home.empty()) home = kernel.affinity(0);
            here = group.read_on;
            const CpuSet free_there = intersection(home, here);
            if (!kernel.bind_this_thread(free_there.empty() ? here : free_there)) reading.error = EXDEV;
        }
        if (!reading.error) reading.error = source.meter->read(kernel, group, reading.values);
    }
    if (!home.empty()) kernel.bind_this_thread(home);
    reading.at = kernel.now();
    reading.took = reading.at - began;
    return reading;
}

double read_unit(Kernel& kernel, const Source& source) {
    if (!source.unit_field) return 1;
    const auto [address, shift, mask] = *source.unit_field;
    std::uint64_t units = 0;
    if (read_register(kernel, source.groups.front().fd.get(), address, units) != 0) return 0;
    const int exponent = static_cast<int>(units >> shift & mask);
    return exponent ? 1.0 / (std::uint64_t{1} << exponent) : 0;  // a hypervisor that fakes the register gives all zeros
}

}  // namespace jobmeter
