#include "agent/privileged/saved_setting.hpp"

#include <fcntl.h>

#include <cerrno>

namespace jobmeter {
namespace {

// Two locks in one file. The kernel frees both when their process dies.
enum LockByte { turn_byte, holders_byte };

bool set_lock(int file, LockByte byte, short type, int command = F_OFD_SETLK) {
    struct flock lock {
        .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1
    };
    return TEMP_FAILURE_RETRY(fcntl(file, command, &lock)) == 0;
}

class Turn {
public:
    explicit Turn(int file) : file_(file) { set_lock(file_, turn_byte, F_WRLCK, F_OFD_SETLKW); }
    ~Turn() { set_lock(file_, turn_byte, F_UNLCK); }

    bool alone() const { return set_lock(file_, holders_byte, F_WRLCK); }
    void stay(bool holding) const { set_lock(file_, holders_byte, holding ? F_RDLCK : F_UNLCK); }

private:
    int file_;
};

}  // namespace

std::optional<std::uint64_t> SavedSetting::saved() const {
    std::uint64_t value = 0;
    return pread(file_.get(), &value, sizeof value, 0) == sizeof value ? std::optional(value) : std::nullopt;
}

std::optional<std::uint64_t> SavedSetting::original() const {
    const Turn turn(file_.get());
    if (const auto value = saved()) return value;
    std::uint64_t current = 0;
    return read_(current) == 0 ? std::optional(current) : std::nullopt;
}

int SavedSetting::hold(std::uint64_t value) {
    const Turn turn(file_.get());
    std::uint64_t current = 0;
    int error = read_(current);
    if (!error && current != value) {
        if (!turn.alone()) {
            error = EBUSY;
        } else if (!saved() && pwrite(file_.get(), &current, sizeof current, 0) != sizeof current) {
            error = ENOSPC;
        } else {
            error = write_(value);
        }
    }
    turn.stay(!error);
    return error;
}

int SavedSetting::restore() {
    const Turn turn(file_.get());
    int error = 0;
    if (const auto value = saved(); value && turn.alone()) {
        std::uint64_t current = 0;
        error = read_(current);
        if (!error && current != *value) error = write_(*value);
        if (!error && ftruncate(file_.get(), 0) != 0) error = errno;
    }
    turn.stay(false);
    return error;
}

}  // namespace jobmeter
