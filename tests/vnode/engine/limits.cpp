#include "limits.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <utility>

namespace {

constexpr uint32_t perf_control = 0x199, hwp_request = 0x774, package_limit = 0x610;
constexpr u64 limit_bits = 0x7fff, limit_lock = u64{1} << 63, microwatts_per_step = 125000;

struct HsmpMessage {
    uint32_t id;
    uint16_t arguments, answers;
    uint32_t words[8];
    uint16_t socket;
};
enum HsmpId { SetPowerLimit = 5, GetPowerLimit, GetHighestPowerLimit };

}  // namespace

Limits::Limits(const Spec& spec, Msrs& msrs) : spec_(spec), msrs_(msrs) {
    for (const FileSpec& file : spec.files) {
        if (file.kind == FileSpec::Hsmp)
            for (const DieSpec& die : spec.dies) hsmp_mw_[die.package] = spec.tdp_w * 1000;
        if (file.kind != FileSpec::MinFrequency && file.kind != FileSpec::MaxFrequency) continue;
        Policy& policy = policies_[file.cpu];
        const bool is_max = file.kind == FileSpec::MaxFrequency;
        policy.hardware[is_max] = policy.requested[is_max] = file.value;
        policy.offered = file.offered;
    }
}

// Any request is taken. The upper limit wins over the lower, and goes down to a frequency on offer.
Limits::Pair Limits::Policy::effective() const {
    u64 max = std::clamp(requested[1], hardware[0], hardware[1]), min = std::clamp(requested[0], hardware[0], max);
    if (offered.empty()) return {min, max};
    max = *(std::upper_bound(offered.begin(), offered.end(), max) - 1);
    return {std::min(*std::lower_bound(offered.begin(), offered.end(), min), max), max};
}

Limits::Range Limits::core_hz(int cpu, double now) {
    const bool has_hwp = msrs_.find(hwp_request);  // which makes the older register idle
    const uint32_t address = has_hwp ? hwp_request : perf_control;
    if (const auto value = msrs_.read(cpu, address, now); value && *value != msrs_.find(address)->value)
        return {(*value >> (has_hwp ? 0 : 8) & 0xff) * 1e8, (*value >> 8 & 0xff) * 1e8};
    const auto found = policies_.find(cpu);
    if (found == policies_.end() || found->second.effective() == found->second.hardware) return {0, INFINITY};
    const Pair khz = found->second.effective();
    return {khz[0] * 1e3, khz[1] * 1e3};
}

double Limits::power_w(int die, double now) {
    const DieSpec& layout = spec_.dies[die];
    if (hsmp_mw_.contains(layout.package)) return hsmp_mw_[layout.package] / 1e3;
    const auto value = msrs_.read(layout.cpus.front(), package_limit, now);
    return value ? (*value & limit_bits) * microwatts_per_step / 1e6 : spec_.tdp_w;
}

u64 Limits::read(const FileSpec& file, double now) {
    if (file.kind == FileSpec::PowerLimit)
        return (*msrs_.read(file.cpu, package_limit, now) & limit_bits) * microwatts_per_step;
    Policy& policy = policies_.at(file.cpu);
    const bool is_max = file.kind == FileSpec::MaxFrequency;
    return std::exchange(policy.stale[is_max], std::nullopt).value_or(policy.effective()[is_max]);
}

int Limits::write(const FileSpec& file, u64 value, double now) {
    if (file.kind == FileSpec::PowerLimit) {
        const u64 before = *msrs_.read(file.cpu, package_limit, now);
        if (before & limit_lock) return EACCES;
        msrs_.write(file.cpu, package_limit, (before & ~limit_bits) | (value / microwatts_per_step & limit_bits), now);
    } else {
        // Linux applies a request in a worker. Here the first read after it always comes too early.
        Policy& policy = policies_.at(file.cpu);
        const bool is_max = file.kind == FileSpec::MaxFrequency;
        if (!policy.stale[is_max]) policy.stale[is_max] = policy.effective()[is_max];
        policy.requested[is_max] = value;
    }
    on_change(now);
    return 0;
}

int Limits::hsmp(int open_flags, uint32_t request, std::string& bytes, double now) {
    HsmpMessage message;
    if (request != _IOWR(0xf8, 0, HsmpMessage) || bytes.size() != sizeof message) return ENOTTY;
    std::memcpy(&message, bytes.data(), sizeof message);
    if (message.id < SetPowerLimit || message.id > GetHighestPowerLimit) return ENOMSG;
    const bool sets = message.id == SetPowerLimit;
    if ((open_flags & O_ACCMODE) == (sets ? O_RDONLY : O_WRONLY)) return EINVAL;
    if (message.arguments != sets || message.answers != !sets) return EINVAL;
    if (!hsmp_mw_.contains(message.socket)) return ENODEV;
    const u64 highest = spec_.tdp_w * 1000;
    if (sets) {
        hsmp_mw_[message.socket] = std::min<u64>(message.words[0], highest);
        on_change(now);
    } else {
        message.words[0] = message.id == GetPowerLimit ? hsmp_mw_[message.socket] : highest;
    }
    std::memcpy(bytes.data(), &message, sizeof message);
    return 0;
}

std::vector<Limits::Change> Limits::left_changed() const {
    std::vector<Change> changes;
    const auto compare = [&](std::string what, u64 initial, u64 final) {
        if (initial != final) changes.push_back({std::move(what), initial, final});
    };
    for (const auto& [cpu, policy] : policies_) {
        compare("policy" + std::to_string(cpu) + "/scaling_min_freq", policy.hardware[0], policy.requested[0]);
        compare("policy" + std::to_string(cpu) + "/scaling_max_freq", policy.hardware[1], policy.requested[1]);
    }
    for (const auto& [package, milliwatts] : hsmp_mw_)
        compare("hsmp/socket" + std::to_string(package), spec_.tdp_w * 1000, milliwatts);
    return changes;
}
