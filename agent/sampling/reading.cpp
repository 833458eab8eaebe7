#include "agent/sampling/reading.hpp"

#include <cerrno>

#include "common/hardware/pmu.hpp"

namespace jobmeter {
namespace {

int read_register(Kernel& kernel, int fd, std::uint32_t address, std::uint64_t& value) {
    const ssize_t size = kernel.read_at(fd, &value, sizeof value, address);
    return size == sizeof value ? 0 : size < 0 ? static_cast<int>(-size) : EIO;
}

int read_gauge(Kernel& kernel, const Source& source, const Gauge& gauge, std::vector<std::uint64_t>& values) {
    if (source.route == Route::perf) return read_group(kernel, gauge.fd.get(), gauge.feeds.size(), values);
    if (gauge.control) {
        std::uint64_t control = 0;
        if (const int error = read_register(kernel, gauge.fd.get(), gauge.control->address, control)) return error;
        if (control != gauge.control->value) return EBUSY;
    }
    if (source.route == Route::msr) return read_register(kernel, gauge.fd.get(), gauge.address, values.emplace_back());
    const auto microjoules = kernel.read_integer_from(gauge.fd.get());
    values.push_back(microjoules.value_or(0));
    return microjoules ? 0 : ENODATA;
}

}  // namespace

Reading read_source(Kernel& kernel, const Source& source) {
    Reading reading;
    CpuSet home, here;
    for (const Gauge& gauge : source.gauges) {
        if (gauge.read_on != here) {
            if (home.empty()) home = kernel.affinity(0);
            here = gauge.read_on;
            const CpuSet free_there = intersection(home, here);
            if (!kernel.bind_this_thread(free_there.empty() ? here : free_there)) reading.error = EXDEV;
        }
        if (!reading.error) reading.error = read_gauge(kernel, source, gauge, reading.values);
    }
    if (!home.empty()) kernel.bind_this_thread(home);
    reading.at = kernel.now();
    return reading;
}

double read_unit(Kernel& kernel, const Source& source) {
    if (!source.unit_field) return 1;
    const auto [address, shift, mask] = *source.unit_field;
    std::uint64_t units = 0;
    if (read_register(kernel, source.gauges.front().fd.get(), address, units) != 0) return 0;
    const int exponent = static_cast<int>(units >> shift & mask);
    return exponent ? 1.0 / (std::uint64_t{1} << exponent) : 0;  // a hypervisor that fakes the register gives all zeros
}

}  // namespace jobmeter
