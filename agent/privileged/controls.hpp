// Everything that jobmeter can write to the hardware. In the agent, only the keeper uses it to write.
#pragma once

#include "agent/privileged/saved_folder.hpp"
#include "agent/privileged/saved_setting.hpp"
#include "common/hardware/socket.hpp"
#include "common/protocol/request.hpp"

namespace jobmeter {

enum class Action : char { enable_clock, unfreeze, program_mesh, hold_frequency };

// What the agent will ask for. A file for a saved value is made only for those.
struct Intent {
    bool clock_by_msr = false;
    size_t chas_by_msr = 0;
    std::optional<UncoreRatios> uncore;
};

// Set where no privilege would help. It needs none itself.
Refusal lacks_frequency_control(Kernel& kernel, const Socket& socket);

class Controls {
public:
    // Opens all that it may need, so it must be privileged. Nothing else does.
    Controls(Kernel& kernel, const Socket& socket, const Intent& intent, std::string folder = saved_folder);

    Refusal act(Action action);

    // All that no other job holds: at the start, what a killed run left behind. Set where a write failed.
    Refusal restore();

    // Why the setting that is saved under this name cannot be written.
    Refusal obstacle_to(std::string_view name) const;
    // Why neither sysfs nor the MSR device is open for the frequency; and why the kernel would refuse a write to the
    // MSR.
    Refusal obstacle_to_frequency() const;
    Refusal probe_lockdown() const;

private:
    struct Bits {
        int device;
        std::uint32_t address;
        std::uint64_t mask;
        std::optional<std::uint64_t> ours;  // if set, restored only while it holds this
    };

    struct LimitFiles {
        Fd min, max;
        UncoreRatios widest;
    };

    Fd saved_file(const std::string& name, bool create) const;
    std::optional<SavedSetting> register_setting(const std::string& name, bool create,
                                                 const std::vector<Bits>& registers);
    std::optional<SavedSetting> sysfs_setting(bool create);
    void open_limit_files();
    Refusal hold_frequency();
    Refusal program_mesh();
    Refusal hold(std::optional<SavedSetting>& setting, const SavedSetting::Values& values);

    Kernel& kernel_;
    const Socket& socket_;
    const UncoreFacts facts_;
    Intent intent_;
    SavedFolder folder_;
    std::vector<Fd> devices_;  // one for each die, or none
    std::vector<LimitFiles> limit_files_;
    Refusal no_devices_, no_limit_files_, no_folder_;  // found while there is privilege
    std::optional<SavedSetting> clock_, mesh_, limits_by_sysfs_, limits_by_msr_;
};

}  // namespace jobmeter
