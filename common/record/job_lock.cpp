#include "common/record/job_lock.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "common/os/kernel.hpp"
#include "common/record/file_names.hpp"

namespace jobmeter::record {
namespace {

// Each with the mount option that it needs. BeeGFS and FUSE keep locks to one host unless they are set up otherwise,
// which a mount does not show.
constexpr std::pair<std::string_view, std::string_view> coherent_file_systems[] = {
    {"btrfs", ""},
    {"ceph", ""},
    {"ext2", ""},
    {"ext3", ""},
    {"ext4", ""},
    {"f2fs", ""},
    {"gpfs", ""},
    {"lustre", "flock"},
    {"nfs", "local_lock=none"},
    {"nfs", "local_lock=flock"},
    {"nfs4", "local_lock=none"},
    {"nfs4", "local_lock=flock"},
    {"overlay", ""},
    {"ramfs", ""},
    {"rootfs", ""},
    {"tmpfs", ""},
    {"xfs", ""},
    {"zfs", ""},
};

// Without waiting, should the name be that of a pipe.
Fd open_for_lock(const std::filesystem::path& path) {
    return Fd(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}

bool is_on_coherent_mount(const Fd& file) {
    constexpr std::string_view key = "mnt_id:";
    Kernel kernel;
    const std::string facts = kernel.read_text(fmt::format("/proc/self/fdinfo/{}", file.get())).value_or("");
    std::string start;
    for (const std::string_view line : split(facts, '\n')) {
        if (line.starts_with(key)) start = fmt::format("{} ", trim(line.substr(key.size())));
    }
    const std::string mounts = start.empty() ? "" : kernel.read_text("/proc/self/mountinfo", 16 << 20).value_or("");
    return std::ranges::any_of(split(mounts, '\n'), [&](std::string_view mount) {
        return mount.starts_with(start) && has_coherent_locks(mount);
    });
}

void mark_as_unlocked(const std::filesystem::path& records) {
    Fd(open((records / unlocked_file_name).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)).reset();
}

// The lock belongs to the open file and not to the process, which would lose it by reading job.json.
Fd take_lock(const std::filesystem::path& records) {
    Fd file = open_for_lock(records / job_file_name);
    struct flock shared {};
    shared.l_type = F_RDLCK;
    if (file && (fcntl(file.get(), F_OFD_SETLK, &shared) != 0 || !is_on_coherent_mount(file)))
        mark_as_unlocked(records);
    return file;
}

LockState state_of_lock(const Fd& file) {
    struct flock exclusive {};
    exclusive.l_type = F_WRLCK;
    if (fcntl(file.get(), F_OFD_GETLK, &exclusive) != 0) return LockState::unknown;
    return exclusive.l_type == F_UNLCK ? LockState::free : LockState::held;
}

}  // namespace

JobLock::JobLock(const std::filesystem::path& records) : records_(records), file_(std::make_shared<Fd>()) {
    try {
        std::thread([file = file_, records] {
            try {
                *file = take_lock(records);
            } catch (const std::bad_alloc&) {
            }
        }).detach();
    } catch (const std::system_error&) {
        mark_as_unlocked(records);
    }
}

void JobLock::outlast_job_file() const {
    std::error_code ignored;
    std::filesystem::create_hard_link(records_ / job_file_name, records_ / ending_file_name, ignored);
}

void JobLock::release() {
    file_.reset();
    unlink((records_ / ending_file_name).c_str());
}

LockState job_lock_state(const std::filesystem::path& records) {
    const Fd file = open_for_lock(records / job_file_name);
    const bool is_unlocked = access((records / unlocked_file_name).c_str(), F_OK) == 0;
    if (!file) return is_unlocked ? LockState::unknown : LockState::free;
    if (const LockState state = state_of_lock(file); state != LockState::free) return state;
    if (state_of_lock(open_for_lock(records / ending_file_name)) == LockState::held) return LockState::held;
    return !is_unlocked && is_on_coherent_mount(file) ? LockState::free : LockState::unknown;
}

bool has_coherent_locks(std::string_view mount) {
    constexpr std::string_view separator = " - ";
    const size_t at = mount.find(separator);
    if (at == std::string_view::npos) return false;
    const std::vector<std::string_view> words = split(mount.substr(at + separator.size()), ' ');
    if (words.size() < 3) return false;
    const std::vector<std::string_view> options = split(words.back(), ',');
    return std::ranges::any_of(coherent_file_systems, [&](const auto& row) {
        return row.first == words.front() && (row.second.empty() || std::ranges::count(options, row.second) > 0);
    });
}

}  // namespace jobmeter::record
