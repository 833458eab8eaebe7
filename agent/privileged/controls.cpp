#include "agent/privileged/controls.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "agent/privileged/policy.hpp"
#include "agent/privileged/routes.hpp"

namespace jobmeter {
namespace {

using Values = SavedSetting::Values;

constexpr std::uint64_t box_frozen = 1 << 8, ratio_bits = 0x7f7f, all_bits = ~0ULL;
constexpr std::uint64_t khz_per_ratio = 100000;

int register_error(ssize_t moved) {
    return moved == sizeof(std::uint64_t) ? 0 : moved < 0 ? static_cast<int>(-moved) : EIO;
}

std::string describe_write_error(int error) {
    if (error == EPERM) return "the kernel refuses MSR writes (lockdown, or msr.allow_writes=off)";
    if (error == EBUSY) return "another job holds another setting on this socket";
    return error ? fmt::format("the write failed ({})", error_text(error)) : "";
}

std::string outside(const UncoreRatios& wanted, const UncoreRatios& widest) {
    if (wanted.min >= widest.min && wanted.max <= widest.max) return "";
    return fmt::format("this uncore runs only from {:.1f} to {:.1f} GHz", widest.min / 10.0, widest.max / 10.0);
}

}  // namespace

Controls::Controls(Kernel& kernel, const Socket& socket, const Intent& intent, std::string folder)
    : kernel_(kernel),
      socket_(socket),
      facts_(socket.cpu.row ? socket.cpu.row->uncore : UncoreFacts{}),
      intent_(intent),
      folder_(std::move(folder)) {
    open_limit_files();
    limits_by_sysfs_ = sysfs_setting(intent.uncore.has_value());

    for (const auto& [id, die] : socket.dies) devices_.push_back(kernel.open(msr_device(kernel, die), O_RDWR).fd);
    if (!std::all_of(devices_.begin(), devices_.end(), [](const Fd& device) { return bool(device); })) devices_.clear();
    std::vector<Bits> clocks, limits, links;
    for (const Fd& device : devices_) {
        if (facts_.registers) clocks.push_back({device.get(), facts_.registers->control, counter_enabled});
        if (facts_.ratio_limit_register) limits.push_back({device.get(), uncore_ratio_limit, ratio_bits});
    }
    clock_ = register_setting("clock", intent.clock_by_msr, clocks);
    limits_by_msr_ = register_setting("ratios", intent.uncore && limit_files_.empty(), limits);

    if (!facts_.mesh || devices_.empty()) return;
    // A killed run's registers must be restored too, and its file says how many CHAs it had.
    const Fd earlier = saved_file("mesh", false);
    const size_t saved_chas =
        std::max<off_t>(lseek(earlier.get(), 0, SEEK_END), 0) / sizeof(std::uint64_t) / (1 + links_per_cha);
    for (size_t cha = 0; cha < std::min(std::max(intent.chas_by_msr, saved_chas), facts_.mesh->cha_bases.size());
         ++cha) {
        const std::uint32_t base = facts_.mesh->cha_bases[cha];
        links.push_back({devices_[0].get(), base, box_frozen});
        for (std::uint32_t link = 0; link < links_per_cha; ++link) {
            links.push_back({devices_[0].get(), base + cha_control_offset + link, all_bits,
                             facts_.mesh->links[link] | counter_enabled});
        }
    }
    mesh_ = register_setting("mesh", intent.chas_by_msr > 0, links);
}

Fd Controls::saved_file(const std::string& name, bool create) const {
    if (create && getuid() == 0) mkdir(folder_.c_str(), 0700);
    const Fd folder(open(folder_.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!only_root_can_enter(folder.get())) return {};
    const std::string file = fmt::format("{}socket{}.{}", saved_prefix(kernel_), socket_.package, name);
    return Fd(openat(folder.get(), file.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC | (create ? O_CREAT : 0), 0600));
}

// Only the bits of each mask are ever written, whatever the saved file holds.
std::optional<SavedSetting> Controls::register_setting(const std::string& name, bool create,
                                                       const std::vector<Bits>& registers) {
    Fd file = registers.empty() ? Fd() : saved_file(name, create);
    if (!file) return std::nullopt;
    const auto read = [&kernel = kernel_, registers](Values& values) {
        for (const auto& [device, address, mask, ours] : registers) {
            std::uint64_t value = 0;
            if (const int error = register_error(kernel.read_at(device, &value, sizeof value, address))) return error;
            values.push_back(value & mask);
        }
        return 0;
    };
    const auto write = [&kernel = kernel_, registers](const Values& values) {
        for (size_t index = 0; index < registers.size(); ++index) {
            const auto& [device, address, mask, ours] = registers[index];
            std::uint64_t before = 0;
            int error = register_error(kernel.read_at(device, &before, sizeof before, address));
            const std::uint64_t value = (before & ~mask) | (values[index] & mask);
            const bool was_taken_over = ours && before != *ours && value != *ours;
            if (!error && value != before && !was_taken_over)
                error = register_error(kernel.write_at(device, &value, sizeof value, address));
            if (error) return error;
        }
        return 0;
    };
    return SavedSetting(std::move(file), registers.size(), read, write);
}

// With TPMI each cluster has a folder, and a write to the package's own would overwrite them all.
void Controls::open_limit_files() {
    const std::string root = "/sys/devices/system/cpu/intel_uncore_frequency/";
    std::vector<std::string> dies, clusters;
    for (const std::string& name : kernel_.list(root)) {
        const std::string folder = root + name + "/";
        if (name.starts_with(fmt::format("package_{:02}_", socket_.package))) dies.push_back(folder);
        if (name.starts_with("uncore") && kernel_.read_integer<int>(folder + "package_id") == socket_.package &&
            kernel_.read_text(folder + "agent_types") != "io") {
            clusters.push_back(folder);
        }
    }
    for (const std::string& folder : clusters.empty() ? dies : clusters) {
        const auto ratio = [&](const char* file) {
            return static_cast<unsigned>(kernel_.read_integer<unsigned>(folder + file).value_or(0) / khz_per_ratio);
        };
        limit_files_.push_back({kernel_.open(folder + "min_freq_khz", O_RDWR).fd,
                                kernel_.open(folder + "max_freq_khz", O_RDWR).fd,
                                {ratio("initial_min_freq_khz"), ratio("initial_max_freq_khz")}});
        if (!limit_files_.back().min || !limit_files_.back().max) return limit_files_.clear();
    }
}

std::optional<SavedSetting> Controls::sysfs_setting(bool create) {
    Fd file = limit_files_.empty() ? Fd() : saved_file("limits", create);
    if (!file) return std::nullopt;
    const auto read = [this](Values& values) {
        for (const LimitFiles& files : limit_files_) {
            for (const int fd : {files.min.get(), files.max.get()}) {
                const auto khz = kernel_.read_integer_from(fd);
                if (!khz) return EIO;
                values.push_back(*khz);
            }
        }
        return 0;
    };
    const auto write = [this](const Values& values) {
        const auto put = [this](const Fd& into, std::uint64_t khz) {
            const std::string text = std::to_string(khz);
            return static_cast<int>(-std::min<ssize_t>(kernel_.write_at(into.get(), text.data(), text.size(), 0), 0));
        };
        for (size_t index = 0; index < limit_files_.size(); ++index) {
            // A minimum above the maximum is refused, so one of the two orders fails; the third write mends that.
            put(limit_files_[index].max, values[2 * index + 1]);
            if (const int error = put(limit_files_[index].min, values[2 * index])) return error;
            if (const int error = put(limit_files_[index].max, values[2 * index + 1])) return error;
        }
        return 0;
    };
    return SavedSetting(std::move(file), 2 * limit_files_.size(), read, write);
}

std::string Controls::hold(std::optional<SavedSetting>& setting, const Values& values) {
    if (setting) return describe_write_error(setting->hold(values));
    if (devices_.empty() && limit_files_.empty()) return "the agent cannot open the MSR device for writing";
    return fmt::format("{} is not a folder that only root can enter", folder_);
}

std::string Controls::hold_frequency() {
    if (!intent_.uncore) return "";
    const UncoreRatios wanted = *intent_.uncore;
    Values values;
    for (const LimitFiles& files : limit_files_) {
        if (std::string fault = outside(wanted, files.widest); !fault.empty()) return fault;
        values.insert(values.end(), {wanted.min * khz_per_ratio, wanted.max * khz_per_ratio});
    }
    if (!limit_files_.empty()) return hold(limits_by_sysfs_, values);
    if (!facts_.ratio_limit_register) return "this processor and kernel offer no way to set it";
    // The firmware's own limits cannot be read back, so those found before any job's change stand for them.
    for (const std::uint64_t original : limits_by_msr_ ? limits_by_msr_->original() : Values{}) {
        const UncoreRatios widest{static_cast<unsigned>(original >> 8), static_cast<unsigned>(original & 0x7f)};
        if (std::string fault = outside(wanted, widest); !fault.empty()) return fault;
    }
    return hold(limits_by_msr_, Values(devices_.size(), wanted.min << 8 | wanted.max));
}

std::string Controls::program_mesh() {
    if (!facts_.mesh) return "";
    Values values;
    for (size_t cha = 0; cha < intent_.chas_by_msr; ++cha) {
        values.push_back(0);
        for (const std::uint64_t config : facts_.mesh->links) values.push_back(config | counter_enabled);
    }
    const Values original = mesh_ ? mesh_->original() : Values{};
    const bool is_in_use =
        std::any_of(original.begin(), original.end(), [](std::uint64_t control) { return control & counter_enabled; });
    return is_in_use && original != values ? "another tool is using the CHAs' counters" : hold(mesh_, values);
}

std::string Controls::act(Action action) {
    if (action == Action::hold_frequency) return hold_frequency();
    if (action == Action::program_mesh) return program_mesh();
    if (action == Action::enable_clock) return hold(clock_, Values(devices_.size(), counter_enabled));
    if (!facts_.unfreeze) return "this processor has no switch for that";
    if (devices_.empty()) return "the agent cannot open the MSR device for writing";
    // A freeze cannot be read back, so there is nothing to save, and the uncore stays unfrozen.
    const auto [address, value] = *facts_.unfreeze;
    for (const Fd& device : devices_) {
        if (const int error = register_error(kernel_.write_at(device.get(), &value, sizeof value, address))) {
            return describe_write_error(error);
        }
    }
    return "";
}

bool Controls::restore() {
    bool done = true;
    for (std::optional<SavedSetting>* setting : {&limits_by_sysfs_, &limits_by_msr_, &mesh_, &clock_}) {
        if (*setting) done &= (*setting)->restore();
    }
    return done;
}

}  // namespace jobmeter
