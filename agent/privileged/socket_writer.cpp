#include "agent/privileged/socket_writer.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "agent/meters/routes.hpp"

namespace jobmeter {
namespace {

constexpr std::string_view msr_module = "msr";

int write_register(Kernel& kernel, int device, std::uint32_t address, std::uint64_t value) {
    return register_error(kernel.write_at(device, &value, sizeof value, address));
}

Obstacle not_on_allow_list(const std::map<std::uint32_t, std::uint64_t>& masks) {
    std::vector<std::string> lines;
    lines.reserve(masks.size());
    for (const auto& [address, mask] : masks) lines.push_back(fmt::format("{:#x} {:#x}", address, mask));
    constexpr size_t most_shown = 4;
    if (lines.size() > most_shown) {
        lines.resize(most_shown);
        lines.emplace_back("and so on");
    }
    return {fmt::format("msr-safe's allow list lacks register {:#x}, or some of its bits", masks.begin()->first),
            fmt::format("ask an administrator to have /dev/cpu/msr_allowlist permit: {}", fmt::join(lines, ", ")),
            Cause::denied};
}

Refusal describe_write_error(int error, const std::string& folder) {
    if (!error) return std::nullopt;
    if (error == EACCES)
        return Obstacle{"the firmware has locked it", "ask an administrator to unlock it in the BIOS",
                        Cause::unsupported};
    if (error == EPERM) {
        return Obstacle{"the kernel refuses MSR writes (lockdown, or msr.allow_writes=off)",
                        "ask an administrator to allow them, or to run: modprobe intel_uncore_frequency",
                        Cause::unsupported};
    }
    if (error == EBUSY) {
        return Obstacle{"another job holds another setting on this socket", "wait for its end, or ask for the same",
                        Cause::denied};
    }
    if (error == ENOSPC) {
        return Obstacle{"the old value cannot be saved", fmt::format("make room in {}", folder), Cause::unsupported};
    }
    return Obstacle{fmt::format("the write failed ({})", error_text(error)), "see the kernel's log",
                    Cause::unsupported};
}

}  // namespace

int write_integer(Kernel& kernel, const Fd& file, std::uint64_t value) {
    const std::string text = std::to_string(value);
    return static_cast<int>(-std::min<ssize_t>(kernel.write_at(file.get(), text.data(), text.size(), 0), 0));
}

Obstacle describe_open_error(Kernel& kernel, std::string_view what, std::string_view module, int error) {
    const std::string reason = fmt::format("{} cannot be opened for writing ({})", what, error_text(error));
    if (error == EACCES || error == EPERM)
        return {reason, remedy_for_writing(kernel, module == msr_module), Cause::denied};
    if (error == EMFILE) return {reason, "raise ulimit -Hn", Cause::unsupported};
    if (error == EROFS)
        return {reason, "run outside the container, or with /sys and /dev writable", Cause::unsupported};
    return {reason, fmt::format("ask an administrator to run: modprobe {}", module), Cause::unsupported};
}

SocketWriter::SocketWriter(Kernel& kernel, const Socket& socket, std::string folder, bool will_hold)
    : kernel_(kernel), package_(socket.package), folder_(kernel, std::move(folder)) {
    if (will_hold) no_folder_ = folder_.obstacle();
    if (socket.cpu.vendor != Vendor::intel) {
        no_devices_ =
            Obstacle{"jobmeter writes to no register of this processor", "none on this processor", Cause::unsupported};
        return;
    }
    for (const auto& [id, die] : socket.dies) {
        MsrDevice opened = open_msr_device(kernel, die, O_RDWR);
        by_msr_safe_ |= opened.is_safe;
        if (!opened.fd) {
            no_devices_ = opened.is_safe ? no_access_to_msr_safe()
                                         : describe_open_error(kernel, "the MSR device", msr_module, opened.error);
        }
        devices_.push_back(std::move(opened.fd));
    }
    if (no_devices_) devices_.clear();
}

Fd SocketWriter::saved_file(const std::string& name, bool create) const {
    return folder_.open_file(fmt::format("socket{}.{}", package_, name), create && !no_folder_);
}

size_t SocketWriter::saved_count(const std::string& name) const {
    return std::max<off_t>(lseek(saved_file(name, false).get(), 0, SEEK_END), 0) / sizeof(Values::value_type);
}

std::set<std::string> SocketWriter::changed() const {
    const std::string prefix = fmt::format("socket{}.", package_);
    std::set<std::string> names;
    for (const SavedFolder::Change& change : folder_.changes()) {
        if (change.name.starts_with(prefix)) names.insert(change.name.substr(prefix.size()));
    }
    return names;
}

void SocketWriter::add(const std::string& name, bool will_hold, size_t count, SavedSetting::Read read,
                       const SavedSetting::Write& write, const SavedSetting::Write& write_back,
                       const SavedSetting::Settle& settle) {
    Fd file = count == 0 ? Fd() : saved_file(name, will_hold);
    if (file) settings_.emplace(name, SavedSetting(std::move(file), count, std::move(read), write, write_back, settle));
}

// Only the bits of each mask are ever written, whatever the saved file holds.
void SocketWriter::add_registers(const std::string& name, bool will_hold, const std::vector<RegisterBits>& registers) {
    const auto read_all = [&kernel = kernel_, registers](Values& values) {
        for (const RegisterBits& bits : registers) {
            std::uint64_t value = 0;
            if (const int error = read_register(kernel, bits.device, bits.address, value)) return error;
            values.push_back(value & bits.mask);
        }
        return 0;
    };
    const auto write_all = [&kernel = kernel_, registers, reads_back = by_msr_safe_](bool restores,
                                                                                     const Values& values) {
        for (size_t index = 0; index < registers.size(); ++index) {
            const auto& [device, address, mask, ours, ceiling] = registers[index];
            std::uint64_t before = 0, after = 0;
            if (const int error = read_register(kernel, device, address, before)) return error;
            const std::uint64_t value = (before & ~mask) | (values[index] & mask);
            const bool was_taken_over =
                (ours && before != *ours && value != *ours) || (restores && (before & ceiling) > (value & ceiling));
            if (value == before || was_taken_over) continue;
            if (const int error = write_register(kernel, device, address, value)) return error;
            // msr-safe drops the bits that its allow list lacks, and reports no error.
            if (reads_back && (read_register(kernel, device, address, after) || (after ^ value) & mask)) return EACCES;
        }
        return 0;
    };
    registers_[name] = registers;
    add(name, will_hold, registers.size(), read_all, std::bind_front(write_all, false),
        std::bind_front(write_all, true));
}

Refusal SocketWriter::describe(const std::string& name, int error) const {
    if (error != EACCES || !registers_.contains(name)) return describe_write_error(error, folder_.path());
    std::map<std::uint32_t, std::uint64_t> masks;
    for (const RegisterBits& bits : registers_.at(name)) masks[bits.address] = bits.mask;
    return not_on_allow_list(masks);
}

SocketWriter::Values SocketWriter::original(const std::string& name) const {
    return settings_.contains(name) ? settings_.at(name).original() : Values{};
}

Refusal SocketWriter::unready(const std::string& name) const {
    if (!settings_.contains(name)) {
        if (no_folder_) return no_folder_;
        return Obstacle{fmt::format("the file for the old value cannot be opened in {}", folder_.path()),
                        "raise ulimit -Hn, or else run as root: jobmeter restore", Cause::denied};
    }
    if (!original(name).empty()) return std::nullopt;
    if (by_msr_safe_ && registers_.contains(name)) return describe(name, EACCES);
    return Obstacle{"its present value cannot be read", "see the kernel's log", Cause::unsupported};
}

Refusal SocketWriter::hold(const std::string& name, const Values& values) {
    return settings_.contains(name) ? describe(name, settings_.at(name).hold(values)) : unready(name);
}

Refusal SocketWriter::restore() {
    Refusal failure;
    // Every write comes before any wait, as Slurm kills a step's processes a few milliseconds after its last rank.
    for (auto& [name, setting] : settings_) setting.begin_restore();
    for (auto& [name, setting] : settings_) {
        if (const int error = setting.end_restore()) failure = describe(name, error);
    }
    return failure;
}

Refusal SocketWriter::obstacle_to(const std::string& name) const {
    const Refusal& refusal = obstacles_.contains(name) ? obstacles_.at(name) : no_devices_;
    return refusal ? refusal : folder_.obstacle();
}

Refusal SocketWriter::write_for_good(RegisterValue write) const {
    for (const Fd& device : devices_) {
        const int error = write_register(kernel_, device.get(), write.address, write.value);
        if (error == EACCES) return not_on_allow_list({{write.address, write.value}});
        if (error) return describe_write_error(error, folder_.path());
    }
    return no_devices_;
}

Refusal SocketWriter::read(std::uint32_t address, std::uint64_t& value) const {
    if (no_devices_) return no_devices_;
    const int error = read_register(kernel_, devices_[0].get(), address, value);
    if (error == EACCES) return not_on_allow_list({{address, 0}});
    if (!error) return std::nullopt;
    return Obstacle{fmt::format("register {:#x} cannot be read ({})", address, error_text(error)), "run on bare metal",
                    Cause::unsupported};
}

// The driver first checks whether writes are allowed, and then turns down one of less than a register.
Refusal SocketWriter::probe(std::uint32_t address, std::uint64_t mask) const {
    if (no_devices_) return no_devices_;
    if (kernel_.write_at(devices_[0].get(), "", 1, address) == -EPERM)
        return describe_write_error(EPERM, folder_.path());
    std::uint64_t value = 0;
    if (read_register(kernel_, devices_[0].get(), address, value) == EACCES)
        return not_on_allow_list({{address, mask}});
    return std::nullopt;
}

}  // namespace jobmeter
