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

Refusal describe_write_error(int error) {
    if (!error) return std::nullopt;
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
        return Obstacle{"the old value cannot be saved", fmt::format("make room in {}", saved_folder),
                        Cause::unsupported};
    }
    return Obstacle{fmt::format("the write failed ({})", error_text(error)), "see the kernel's log",
                    Cause::unsupported};
}

}  // namespace

Obstacle describe_open_error(Kernel& kernel, std::string_view what, std::string_view module, int error) {
    const std::string reason = fmt::format("{} cannot be opened for writing ({})", what, error_text(error));
    if (error == EACCES || error == EPERM)
        return {reason, remedy_for_writing(kernel, module == msr_module), Cause::denied};
    if (error == EROFS)
        return {reason, "run outside the container, or with /sys and /dev writable", Cause::unsupported};
    return {reason, fmt::format("ask an administrator to run: modprobe {}", module), Cause::unsupported};
}

SocketWriter::SocketWriter(Kernel& kernel, const Socket& socket, std::string folder, bool will_hold)
    : kernel_(kernel), package_(socket.package), folder_(kernel, std::move(folder)) {
    if (will_hold) no_folder_ = folder_.obstacle();
    for (const auto& [id, die] : socket.dies) {
        Opened opened = kernel.open(msr_device(kernel, die), O_RDWR);
        if (!opened.fd) no_devices_ = describe_open_error(kernel, "the MSR device", msr_module, opened.error);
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

void SocketWriter::add(const std::string& name, bool will_hold, size_t count, SavedSetting::Read read,
                       SavedSetting::Write write) {
    Fd file = count == 0 ? Fd() : saved_file(name, will_hold);
    if (file) settings_.emplace(name, SavedSetting(std::move(file), count, std::move(read), std::move(write)));
}

// Only the bits of each mask are ever written, whatever the saved file holds.
void SocketWriter::add_registers(const std::string& name, bool will_hold, const std::vector<RegisterBits>& registers) {
    const auto read = [&kernel = kernel_, registers](Values& values) {
        for (const auto& [device, address, mask, ours] : registers) {
            std::uint64_t value = 0;
            if (const int error = read_register(kernel, device, address, value)) return error;
            values.push_back(value & mask);
        }
        return 0;
    };
    const auto write = [&kernel = kernel_, registers](const Values& values) {
        for (size_t index = 0; index < registers.size(); ++index) {
            const auto& [device, address, mask, ours] = registers[index];
            std::uint64_t before = 0;
            int error = read_register(kernel, device, address, before);
            const std::uint64_t value = (before & ~mask) | (values[index] & mask);
            const bool was_taken_over = ours && before != *ours && value != *ours;
            if (!error && value != before && !was_taken_over) error = write_register(kernel, device, address, value);
            if (error) return error;
        }
        return 0;
    };
    add(name, will_hold, registers.size(), read, write);
}

SocketWriter::Values SocketWriter::original(const std::string& name) const {
    return settings_.contains(name) ? settings_.at(name).original() : Values{};
}

Refusal SocketWriter::hold(const std::string& name, const Values& values) {
    if (settings_.contains(name)) return describe_write_error(settings_.at(name).hold(values));
    if (no_folder_) return no_folder_;
    return Obstacle{fmt::format("the file for the old value cannot be opened in {}", saved_folder),
                    "as root, run: jobmeter restore", Cause::denied};
}

Refusal SocketWriter::restore() {
    int failure = 0;
    for (auto& [name, setting] : settings_) {
        if (const int error = setting.restore()) failure = error;
    }
    return describe_write_error(failure);
}

Refusal SocketWriter::obstacle_to(const std::string& name) const {
    const Refusal& refusal = obstacles_.contains(name) ? obstacles_.at(name) : no_devices_;
    return refusal ? refusal : folder_.obstacle();
}

Refusal SocketWriter::write_for_good(RegisterValue write) const {
    for (const Fd& device : devices_) {
        if (const int error = write_register(kernel_, device.get(), write.address, write.value))
            return describe_write_error(error);
    }
    return no_devices_;
}

// The driver first checks whether writes are allowed, and then turns down one of less than a register.
Refusal SocketWriter::probe_lockdown(std::uint32_t address) const {
    const bool is_locked = !devices_.empty() && kernel_.write_at(devices_[0].get(), "", 1, address) == -EPERM;
    return describe_write_error(is_locked ? EPERM : 0);
}

}  // namespace jobmeter
