#include "agent/privileged/cpufreq.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "agent/privileged/socket_writer.hpp"

namespace jobmeter {

int CpufreqPolicy::open() {
    for (const auto& [file, name] : {std::pair{&min_, "scaling_min_freq"}, {&max_, "scaling_max_freq"}}) {
        Opened opened = kernel_.open(folder_ + name, O_RDWR);
        if (!opened.fd) return opened.error;
        *file = std::move(opened.fd);
    }
    return 0;
}

int CpufreqPolicy::read(Values& appended_to) const {
    const auto min = kernel_.read_integer_from(min_.get()), max = kernel_.read_integer_from(max_.get());
    if (!min || !max) return EIO;
    appended_to.insert(appended_to.end(), {*min, *max});
    return 0;
}

int CpufreqPolicy::request(const Values& present, const Values& limits) {
    // Before Linux 5.4, a lower limit above the upper is refused.
    const bool goes_up = limits[0] > present[1];
    for (const bool is_max : {goes_up, !goes_up}) {
        if (const int error = write_integer(kernel_, is_max ? max_ : min_, limits[is_max])) return error;
    }
    requested_ = limits;
    return 0;
}

// A worker of the kernel applies a request later. Until then, the next job would take the old limits for the
// original. The new ones may never show, where a driver rounds them or heat holds them lower.
void CpufreqPolicy::settle() {
    const Nanoseconds deadline = kernel_.now() + patience_;
    for (Nanoseconds pause = millisecond / 20;; pause *= 2) {
        Values present;
        if (read(present) != 0 || present == requested_) return;
        const Nanoseconds left = deadline - kernel_.now();
        if (left <= 0) break;
        kernel_.sleep_for(std::min(pause, left));
    }
    patience_ = std::min(patience_, 2 * millisecond);
}

int CpufreqPolicy::write(const Values& limits) {
    Values present;
    if (const int error = read(present)) return error;
    if (const int error = request(present, limits)) return error;
    settle();
    return 0;
}

// jobmeter never raises the upper limit. If it is above the original, its owner has lifted it meanwhile, as Slurm does
// at a step's end, and the original would slow the jobs that follow.
int CpufreqPolicy::write_back(const Values& original) {
    Values present;
    if (const int error = read(present)) return error;
    return request(present,
                   present[1] > original[1] ? Values{std::min(present[0], original[0]), present[1]} : original);
}

// Kernels differ in where they go from limits that have none of the table's frequencies between them.
CpufreqPolicy::Values CpufreqPolicy::on_offer(std::uint64_t min_khz, std::uint64_t max_khz) const {
    std::set<std::uint64_t> offered;
    const std::string table = kernel_.read_text(folder_ + "scaling_available_frequencies").value_or("");
    for (const std::string_view word : split(table, ' ')) {
        if (const auto khz = parse_integer<std::uint64_t>(word); khz && *khz <= max_khz) offered.insert(*khz);
    }
    if (offered.empty()) return {min_khz, max_khz};
    const auto lowest = offered.lower_bound(min_khz);
    return {lowest == offered.end() ? *offered.rbegin() : *lowest, *offered.rbegin()};
}

}  // namespace jobmeter
