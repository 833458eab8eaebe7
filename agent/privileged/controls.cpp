#include "agent/privileged/controls.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "agent/meters/routes.hpp"

namespace jobmeter {
namespace {

using Values = SavedSetting::Values;

constexpr std::uint64_t box_frozen = 1 << 8, ratio_bits = 0x7f7f, all_bits = ~0ULL;
constexpr std::uint64_t khz_per_ratio = 100000;

int register_error(ssize_t moved) {
    return moved == sizeof(std::uint64_t) ? 0 : moved < 0 ? static_cast<int>(-moved) : EIO;
}

Refusal describe_write_error(int error) {
    if (!error) return std::nullopt;
    if (error == EPERM) {
        return Obstacle{"the kernel refuses MSR writes (lockdown, or msr.allow_writes=off)",
                        "ask an administrator to allow them, or to run: modprobe intel_uncore_frequency"};
    }
    if (error == EBUSY)
        return Obstacle{"another job holds another setting on this socket", "wait for its end, or ask for the same"};
    if (error == ENOSPC) return Obstacle{"the old value cannot be saved", fmt::format("make room in {}", saved_folder)};
    return Obstacle{fmt::format("the write failed ({})", error_text(error)), "see the kernel's log"};
}

Obstacle describe_open_error(Kernel& kernel, bool is_msr, int error) {
    const std::string reason =
        fmt::format("{} cannot be opened for writing ({})", is_msr ? "the MSR device" : "the uncore's limits in sysfs",
                    error_text(error));
    if (error == EACCES || error == EPERM) return {reason, remedy_for_writing(kernel, is_msr), true};
    if (error == EROFS) return {reason, "run outside the container, or with /sys and /dev writable"};
    return {reason, fmt::format("ask an administrator to run: modprobe {}", is_msr ? "msr" : "intel_uncore_frequency")};
}

Refusal outside(const UncoreRatios& wanted, const UncoreRatios& widest) {
    if (wanted.min >= widest.min && wanted.max <= widest.max) return std::nullopt;
    return Obstacle{
        fmt::format("this uncore runs only from {:.1f} to {:.1f} GHz", widest.min / 10.0, widest.max / 10.0),
        "ask for a frequency within those limits"};
}

// With TPMI each cluster has a folder, and a write to the package's own would overwrite them all.
std::vector<std::string> limit_folders(Kernel& kernel, const Socket& socket) {
    const std::string root = "/sys/devices/system/cpu/intel_uncore_frequency/";
    std::vector<std::string> dies, clusters;
    for (const std::string& name : kernel.list(root)) {
        const std::string folder = root + name + "/";
        if (name.starts_with(fmt::format("package_{:02}_", socket.package))) dies.push_back(folder);
        if (name.starts_with("uncore") && kernel.read_integer<int>(folder + "package_id") == socket.package &&
            kernel.read_text(folder + "agent_types") != "io") {
            clusters.push_back(folder);
        }
    }
    return clusters.empty() ? dies : clusters;
}

}  // namespace

Refusal lacks_frequency_control(Kernel& kernel, const Socket& socket) {
    if ((socket.cpu.row && socket.cpu.row->uncore.ratio_limit_register) || !limit_folders(kernel, socket).empty())
        return std::nullopt;
    return Obstacle{"this processor and kernel offer no way to set it",
                    socket.cpu.vendor == Vendor::intel
                        ? "none, unless the kernel module intel_uncore_frequency knows this processor and is not loaded"
                        : "none on this processor"};
}

Controls::Controls(Kernel& kernel, const Socket& socket, const Intent& intent, std::string folder)
    : kernel_(kernel),
      socket_(socket),
      facts_(socket.cpu.row ? socket.cpu.row->uncore : UncoreFacts{}),
      intent_(intent),
      folder_(kernel, std::move(folder)) {
    if (intent.uncore || intent.clock_by_msr || intent.chas_by_msr > 0) no_folder_ = folder_.obstacle();
    open_limit_files();
    limits_by_sysfs_ = sysfs_setting(intent.uncore.has_value());

    for (const auto& [id, die] : socket.dies) {
        Opened opened = kernel.open(msr_device(kernel, die), O_RDWR);
        if (!opened.fd) no_devices_ = describe_open_error(kernel, true, opened.error);
        devices_.push_back(std::move(opened.fd));
    }
    if (no_devices_) devices_.clear();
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
    return folder_.open_file(fmt::format("socket{}.{}", socket_.package, name), create && !no_folder_);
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

void Controls::open_limit_files() {
    const std::vector<std::string> folders = limit_folders(kernel_, socket_);
    if (folders.empty()) no_limit_files_ = describe_open_error(kernel_, false, ENOENT);
    for (const std::string& folder : folders) {
        const auto ratio = [&](const char* file) {
            return static_cast<unsigned>(kernel_.read_integer<unsigned>(folder + file).value_or(0) / khz_per_ratio);
        };
        Opened min = kernel_.open(folder + "min_freq_khz", O_RDWR), max = kernel_.open(folder + "max_freq_khz", O_RDWR);
        if (!min.fd || !max.fd) {
            no_limit_files_ = describe_open_error(kernel_, false, min.fd ? max.error : min.error);
            return limit_files_.clear();
        }
        limit_files_.push_back(
            {std::move(min.fd), std::move(max.fd), {ratio("initial_min_freq_khz"), ratio("initial_max_freq_khz")}});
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

Refusal Controls::obstacle_to(std::string_view name) const {
    const Refusal& refusal = name == "limits" ? no_limit_files_ : no_devices_;
    return refusal ? refusal : folder_.obstacle();
}

// Sysfs needs the less privilege, so its obstacle is the one to remove where the kernel has it.
Refusal Controls::obstacle_to_frequency() const {
    if (!no_limit_files_ || (facts_.ratio_limit_register && !no_devices_)) return std::nullopt;
    return facts_.ratio_limit_register && limit_folders(kernel_, socket_).empty() ? no_devices_ : no_limit_files_;
}

// The driver first checks whether writes are allowed, and then turns down one of less than a register.
Refusal Controls::probe_lockdown() const {
    if (!no_limit_files_ || obstacle_to_frequency()) return std::nullopt;
    return kernel_.write_at(devices_[0].get(), "", 1, uncore_ratio_limit) == -EPERM ? describe_write_error(EPERM)
                                                                                    : Refusal();
}

Refusal Controls::hold(std::optional<SavedSetting>& setting, const Values& values) {
    if (setting) return describe_write_error(setting->hold(values));
    if (no_folder_) return no_folder_;
    return Obstacle{fmt::format("the file for the old value cannot be opened in {}", saved_folder),
                    "as root, run: jobmeter restore"};
}

Refusal Controls::hold_frequency() {
    if (!intent_.uncore) return std::nullopt;
    if (Refusal refusal = obstacle_to_frequency()) return refusal;
    const UncoreRatios wanted = *intent_.uncore;
    Values values;
    for (const LimitFiles& files : limit_files_) {
        if (Refusal fault = outside(wanted, files.widest)) return fault;
        values.insert(values.end(), {wanted.min * khz_per_ratio, wanted.max * khz_per_ratio});
    }
    if (!limit_files_.empty()) return hold(limits_by_sysfs_, values);
    // The firmware's own limits cannot be read back, so those found before any job's change stand for them.
    for (const std::uint64_t original : limits_by_msr_ ? limits_by_msr_->original() : Values{}) {
        const UncoreRatios widest{static_cast<unsigned>(original >> 8), static_cast<unsigned>(original & 0x7f)};
        if (Refusal fault = outside(wanted, widest)) return fault;
    }
    return hold(limits_by_msr_, Values(devices_.size(), wanted.min << 8 | wanted.max));
}

Refusal Controls::program_mesh() {
    if (!facts_.mesh) return std::nullopt;
    if (no_devices_) return no_devices_;
    Values values;
    for (size_t cha = 0; cha < intent_.chas_by_msr; ++cha) {
        values.push_back(0);
        for (const std::uint64_t config : facts_.mesh->links) values.push_back(config | counter_enabled);
    }
    const Values original = mesh_ ? mesh_->original() : Values{};
    const bool is_in_use =
        std::any_of(original.begin(), original.end(), [](std::uint64_t control) { return control & counter_enabled; });
    if (is_in_use && original != values) return Obstacle{"another tool is using the CHAs' counters", "stop that tool"};
    return hold(mesh_, values);
}

Refusal Controls::act(Action action) {
    if (action == Action::hold_frequency) return hold_frequency();
    if (action == Action::program_mesh) return program_mesh();
    // Where perf has the clock, its driver has enabled it, and the register is that driver's.
    if (action == Action::enable_clock && !intent_.clock_by_msr) return std::nullopt;
    if (action == Action::unfreeze && !facts_.unfreeze)
        return Obstacle{"this processor has no switch for that", "none on this processor"};
    if (no_devices_) return no_devices_;
    if (action == Action::enable_clock) return hold(clock_, Values(devices_.size(), counter_enabled));
    // A freeze cannot be read back, so there is nothing to save, and the uncore stays unfrozen.
    const auto [address, value] = *facts_.unfreeze;
    for (const Fd& device : devices_) {
        if (const int error = register_error(kernel_.write_at(device.get(), &value, sizeof value, address))) {
            return describe_write_error(error);
        }
    }
    return std::nullopt;
}

Refusal Controls::restore() {
    int failure = 0;
    for (std::optional<SavedSetting>* setting : {&limits_by_sysfs_, &limits_by_msr_, &mesh_, &clock_}) {
        if (const int error = *setting ? (*setting)->restore() : 0) failure = error;
    }
    return describe_write_error(failure);
}

}  // namespace jobmeter
