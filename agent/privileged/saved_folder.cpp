#include "agent/privileged/saved_folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <cerrno>

#include "agent/meters/routes.hpp"
#include "agent/privileged/policy.hpp"
#include "agent/privileged/saved_setting.hpp"

namespace jobmeter {
namespace {

constexpr int file_flags = O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;

// All zeros for a file that is not open.
struct stat status_of_file(const Fd& file) {
    struct stat status {};
    fstat(file.get(), &status);
    return status;
}

}  // namespace

std::string own_saved_folder() { return fmt::format("/dev/shm/jobmeter-saved-{}", getuid()); }

SavedFolder::SavedFolder(Kernel& kernel, std::string path)
    : kernel_(kernel),
      path_(std::move(path)),
      prefix_(kernel.read_text("/proc/sys/kernel/random/boot_id").value_or("") + "."),
      owner_(path_ == own_saved_folder() ? getuid() : 0) {}

Fd SavedFolder::open_folder() const {
    Fd folder(open(path_.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    return only_owner_can_enter(folder.get(), owner_) ? std::move(folder) : Fd();
}

Refusal SavedFolder::obstacle() const {
    const auto not_writable = [&](int error) {
        return Obstacle{fmt::format("the old value cannot be saved in {} ({})", path_, error_text(error)),
                        error == EACCES ? remedy_for_writing(kernel_, false)
                                        : fmt::format("make {} a writable folder on the node itself", path_),
                        error == EACCES ? Cause::denied : Cause::unsupported};
    };
    if (getuid() == owner_ && mkdir(path_.c_str(), 0700) != 0 && errno != EEXIST) return not_writable(errno);
    const Fd folder = open_folder();
    if (!folder && owner_ != 0)
        return Obstacle{path_ + " is not a folder that only you can enter", "remove it, or have it removed",
                        Cause::unsupported};
    if (!folder) {
        struct stat status {};
        const bool exists = lstat(path_.c_str(), &status) == 0;
        return Obstacle{path_ + (exists ? " is not a folder that only root can enter" : " does not exist"),
                        fmt::format("ask an administrator to run, at each boot: install -d -m 700 -o root {}", path_),
                        Cause::unsupported};
    }
    const Fd nameless(openat(folder.get(), ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
    return nameless || errno == EOPNOTSUPP ? Refusal() : not_writable(errno);
}

Fd SavedFolder::open_file(const std::string& name, bool create) const {
    const Fd folder = open_folder();
    for (;;) {
        Fd file(openat(folder.get(), (prefix_ + name).c_str(), file_flags | (create ? O_CREAT : 0), 0600));
        if (!file || !lock_as_open(file.get())) return {};
        // Otherwise it was removed just before the lock, and the next job would not find it.
        if (status_of_file(file).st_nlink > 0) return file;
    }
}

std::vector<SavedFolder::Change> SavedFolder::changes() const {
    std::vector<Change> found;
    for (const std::string& name : Kernel().list(path_)) {
        if (!name.starts_with(prefix_)) continue;
        const std::string path = fmt::format("{}/{}", path_, name);
        const auto is_changed = [&] {
            struct stat status {};
            return lstat(path.c_str(), &status) == 0 && status.st_size > 0;
        };
        // Looked at twice, as a job may start or end meanwhile.
        if (!is_changed()) continue;
        const bool is_held = is_locked_by_a_job(Fd(open(path.c_str(), file_flags)).get());
        if (is_changed()) found.push_back({name.substr(prefix_.size()), path, is_held});
    }
    return found;
}

void SavedFolder::tidy() const {
    const Fd folder = open_folder();
    for (const std::string& name : Kernel().list(path_)) {
        if (name.find(".socket") == std::string::npos) continue;
        const Fd file(openat(folder.get(), name.c_str(), file_flags));
        if (!lock_out_all_others(file.get())) continue;
        const struct stat status = status_of_file(file);
        // Where either boot's id is unknown, as in some containers, they may be the same.
        const bool is_of_earlier_boot = prefix_ != "." && name[0] != '.' && !name.starts_with(prefix_);
        if (status.st_nlink > 0 && (status.st_size == 0 || is_of_earlier_boot)) unlinkat(folder.get(), name.c_str(), 0);
    }
}

}  // namespace jobmeter
