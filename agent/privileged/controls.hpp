// Everything that jobmeter can write to the hardware. Only the keeper has one of these.
#pragma once

#include "agent/hardware/socket.hpp"
#include "agent/privileged/request.hpp"
#include "agent/privileged/saved_setting.hpp"

namespace jobmeter {

constexpr const char* saved_folder = "/run/jobmeter";

enum class Action : char { enable_clock, unfreeze, program_mesh, hold_frequency };

// What the agent will ask for. A file for a saved value is made only for those.
struct Intent {
    bool clock_by_msr = false;
    size_t chas_by_msr = 0;
    std::optional<UncoreRatios> uncore;
};

class Controls {
public:
    // Opens all that it may need, so it must be privileged. Nothing else does.
    Controls(Kernel& kernel, const Socket& socket, const Intent& intent, std::string folder = saved_folder);

    // Empty when done; otherwise why not.
    std::string act(Action action);

    // All that no other job holds: at the start, what a killed run left behind. False where a write failed.
    bool restore();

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
    std::string hold_frequency();
    std::string program_mesh();
    std::string hold(std::optional<SavedSetting>& setting, const SavedSetting::Values& values);

    Kernel& kernel_;
    const Socket& socket_;
    const UncoreFacts facts_;
    Intent intent_;
    std::string folder_;
    std::vector<Fd> devices_;  // one for each die, or none
    std::vector<LimitFiles> limit_files_;
    std::optional<SavedSetting> clock_, mesh_, limits_by_sysfs_, limits_by_msr_;
};

}  // namespace jobmeter
