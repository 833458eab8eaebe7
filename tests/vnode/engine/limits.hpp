// The limits that a guest can set on the cores' frequency and the packages' power: by cpufreq, powercap, HSMP or MSRs.
#pragma once
#include "msr.hpp"

class Limits {
public:
    struct Range {
        double min, max;
    };
    struct Change {
        std::string what;
        u64 initial, final;
    };

    Limits(const Spec& spec, Msrs& msrs);

    Range core_hz(int cpu, double now);  // from 0 to infinity where nothing limits it
    double power_w(int die, double now);
    bool is_power_lowered(int die, double now) { return power_w(die, now) < spec_.tdp_w; }

    // The files of cpufreq and powercap. Those that return an int return 0 or an errno.
    u64 read(const FileSpec& file, double now);
    int write(const FileSpec& file, u64 value, double now);
    int hsmp(int open_flags, uint32_t request, std::string& message, double now);

    // Beside those in MSRs.
    std::vector<Change> left_changed() const;

    std::function<void(double now)> on_change = [](double) {};

private:
    using Pair = std::array<u64, 2>;  // the lower and the upper limit, in kHz
    struct Policy {
        Pair hardware, requested;
        std::vector<u64> offered;  // ascending; empty for a continuous range
        std::array<std::optional<u64>, 2> stale;

        Pair effective() const;
    };

    const Spec& spec_;
    Msrs& msrs_;
    std::map<int, Policy> policies_;  // by CPU
    std::map<int, u64> hsmp_mw_;      // by package
};
