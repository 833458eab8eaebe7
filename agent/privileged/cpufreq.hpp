// One policy of cpufreq: the limits of a CPU's frequency, or of several CPUs that have one clock.
#pragma once

#include "agent/privileged/saved_setting.hpp"

namespace jobmeter {

constexpr const char* cpufreq_root = "/sys/devices/system/cpu/cpufreq/";

// Its limits are two values in kHz: the lower and the upper.
class CpufreqPolicy {
public:
    using Values = SavedSetting::Values;

    // `name` is such as "policy4". All policies of a job share `patience`, for which a write waits to take effect.
    CpufreqPolicy(Kernel& kernel, const std::string& name, Nanoseconds& patience)
        : kernel_(kernel), folder_(cpufreq_root + name + "/"), patience_(patience) {}

    // These four return errno.
    int open();
    int read(Values& appended_to) const;
    int write(const Values& limits);
    int write_back(const Values& original);  // which leaves the waiting to settle()

    // Waits until the limits last written show.
    void settle();

    // The nearest that the driver offers, without going above the upper limit.
    Values on_offer(std::uint64_t min_khz, std::uint64_t max_khz) const;
    // 0 if it does not hold a number.
    std::uint64_t number_in(const char* file) const {
        return kernel_.read_integer<std::uint64_t>(folder_ + file).value_or(0);
    }

private:
    int request(const Values& present, const Values& limits);

    Kernel& kernel_;
    std::string folder_;
    Nanoseconds& patience_;
    Fd min_, max_;
    Values requested_;
};

}  // namespace jobmeter
