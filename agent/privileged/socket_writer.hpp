// A socket's writable descriptors, and the settings behind them. A setting has a name, under which its old value is
// saved before the first write.
#pragma once

#include "agent/privileged/saved_folder.hpp"
#include "agent/privileged/saved_setting.hpp"
#include "common/hardware/socket.hpp"

namespace jobmeter {

// The part of an MSR that a setting covers.
struct RegisterBits {
    int device;
    std::uint32_t address;
    std::uint64_t mask;
    std::optional<std::uint64_t> ours;  // if set, restored only while it holds this
    std::uint64_t ceiling = 0;  // a field that jobmeter only lowers: once another has raised it, nothing is restored
};

class SocketWriter {
public:
    using Values = SavedSetting::Values;

    // It opens the MSR devices, and the add functions open saved files, so these need privilege. Nothing else does.
    SocketWriter(Kernel& kernel, const Socket& socket, std::string folder, bool will_hold);

    // One for each die, or none.
    const std::vector<Fd>& devices() const { return devices_; }
    const Refusal& why_no_devices() const { return no_devices_; }

    // Without `will_hold`, no file is made, and the setting exists only if an earlier job has left its file.
    void add(const std::string& name, bool will_hold, size_t count, SavedSetting::Read read,
             const SavedSetting::Write& write, const SavedSetting::Write& write_back = {},
             const SavedSetting::Settle& settle = {});
    void add_registers(const std::string& name, bool will_hold, const std::vector<RegisterBits>& registers);
    // For a setting outside the MSRs: why its files are not open, if they are not.
    void set_obstacle(const std::string& name, Refusal refusal) { obstacles_[name] = std::move(refusal); }
    // How many values an earlier job has saved under this name.
    size_t saved_count(const std::string& name) const;
    // The names of the socket's settings that are not as they were.
    std::set<std::string> changed() const;

    // What the setting was before any job changed it. Empty if that cannot be read.
    Values original(const std::string& name) const;
    // Why hold() would fail before it writes.
    Refusal unready(const std::string& name) const;
    Refusal hold(const std::string& name, const Values& values);
    // All that no other job holds: at the start, what a killed job left behind. Set where a write failed.
    Refusal restore();
    Refusal obstacle_to(const std::string& name) const;

    // On every die, for a register that cannot be read back, and so is neither saved nor restored.
    Refusal write_for_good(RegisterValue write) const;
    // On the first die. Why it cannot be read, if so.
    Refusal read(std::uint32_t address, std::uint64_t& value) const;
    // Set if the kernel refuses all MSR writes, or this register cannot be read. It changes no register.
    Refusal probe(std::uint32_t address, std::uint64_t mask) const;

private:
    Fd saved_file(const std::string& name, bool create) const;
    Refusal describe(const std::string& name, int error) const;

    Kernel& kernel_;
    int package_;
    SavedFolder folder_;
    std::vector<Fd> devices_;
    bool by_msr_safe_ = false;
    std::map<std::string, std::vector<RegisterBits>> registers_;
    Refusal no_devices_, no_folder_;  // found while there is privilege
    std::map<std::string, Refusal> obstacles_;
    std::map<std::string, SavedSetting> settings_;
};

// To an open sysfs file. Returns errno.
int write_integer(Kernel& kernel, const Fd& file, std::uint64_t value);

// Why `what` cannot be opened for writing. `module` is the kernel module that offers it.
Obstacle describe_open_error(Kernel& kernel, std::string_view what, std::string_view module, int error);

}  // namespace jobmeter
