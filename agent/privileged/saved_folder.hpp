// The folder of the files in which settings are saved. A setting does not outlive a boot, so a file's name starts
// with the boot's id; and a file is empty once its setting is restored.
#pragma once

#include "agent/meters/source.hpp"
#include "common/os/kernel.hpp"

namespace jobmeter {

constexpr const char* saved_folder = "/run/jobmeter";
// In place of that, for a user who writes with their own rights.
std::string own_saved_folder();

class SavedFolder {
public:
    struct Change {
        std::string name, path;  // "socket0.ratios"
        bool is_held;            // by a running job
    };

    explicit SavedFolder(Kernel& kernel, std::string path = saved_folder);

    const std::string& path() const { return path_; }

    // Why nothing can be saved here. For its owner, this makes the folder.
    Refusal obstacle() const;

    // For a SavedSetting. The file stays in the folder for as long as it is open.
    Fd open_file(const std::string& name, bool create) const;

    // The settings that are not as they were.
    std::vector<Change> changes() const;

    // Removes the files that are empty or of an earlier boot, unless they are open.
    void tidy() const;

private:
    Fd open_folder() const;

    Kernel& kernel_;
    std::string path_, prefix_;
    uid_t owner_;
};

}  // namespace jobmeter
