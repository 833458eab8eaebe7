// The kernel's description of its performance monitoring units, in sysfs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/os/kernel.hpp"

namespace jobmeter {

constexpr std::string_view pmu_directory = "/sys/bus/event_source/devices";

class Pmu {
public:
    static std::optional<Pmu> find(Kernel& kernel, const std::string& name);

    // The PMUs called exactly FAMILY or FAMILY_<digits>, by number. A '|' separates several families.
    static std::vector<Pmu> boxes(Kernel& kernel, std::string_view families);

    const std::string& name() const { return name_; }
    std::uint32_t type() const { return type_; }
    std::string path(std::string_view file) const;

    // From terms such as "event=0x04,umask=3,edge". Throws Error for a term or a value that this PMU lacks.
    perf_event_attr encode(std::string_view terms) const;

    // The terms, and the units per count, of an event that the kernel names.
    std::optional<std::string> alias(const std::string& event) const;
    double alias_scale(const std::string& event) const;  // 0 if it has none

    // A number in the folder `caps`, or 0.
    int capability(const std::string& name) const;

private:
    Pmu(Kernel& kernel, std::string name, std::uint32_t type) : kernel_(&kernel), name_(std::move(name)), type_(type) {}

    Kernel* kernel_;
    std::string name_;
    std::uint32_t type_;
};

// What perf events are opened to return: nr, the times enabled and running, then a count for each member.
constexpr std::uint64_t group_read_format =
    PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;

// Appends a group's two times and its counts. Returns errno, also where members have gone missing.
int read_group(Kernel& kernel, int fd, size_t members, std::vector<std::uint64_t>& values);

}  // namespace jobmeter
