#include "agent/privileged/saved_setting.hpp"

#include <fcntl.h>

#include <cerrno>

namespace jobmeter {
namespace {

enum LockByte { turn_byte, holders_byte, openers_byte, lock_bytes };

bool set_lock(int file, LockByte byte, short type, int command = F_OFD_SETLK, off_t bytes = 1) {
    struct flock lock {
        .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = bytes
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

SavedSetting::Values SavedSetting::saved() const {
    Values values(count_);
    const auto size = static_cast<ssize_t>(count_ * sizeof values[0]);
    return pread(file_.get(), values.data(), size, 0) == size ? values : Values{};
}

SavedSetting::Values SavedSetting::original() const {
    const Turn turn(file_.get());
    Values values = saved();
    return !values.empty() || read_(values) == 0 ? values : Values{};
}

int SavedSetting::hold(const Values& values) {
    const Turn turn(file_.get());
    Values current;
    int error = values.size() == count_ ? read_(current) : EINVAL;
    if (!error && current != values) {
        const auto size = static_cast<ssize_t>(count_ * sizeof values[0]);
        if (!turn.alone()) {
            error = EBUSY;
        } else if (saved().empty() && pwrite(file_.get(), current.data(), size, 0) != size) {
            error = ENOSPC;
        } else {
            error = write_(values);
        }
    }
    turn.stay(!error);
    return error;
}

int SavedSetting::restore() {
    begin_restore();
    return end_restore();
}

void SavedSetting::begin_restore() {
    set_lock(file_.get(), turn_byte, F_WRLCK, F_OFD_SETLKW);
    const Values values = saved();
    write_back_error_.reset();
    if (!values.empty() && set_lock(file_.get(), holders_byte, F_WRLCK)) write_back_error_ = write_back_(values);
}

int SavedSetting::end_restore() {
    int error = write_back_error_.value_or(0);
    // Where the write has failed, the file stays for the next attempt.
    if (write_back_error_ == 0) {
        if (settle_) settle_();
        if (ftruncate(file_.get(), 0) != 0) error = errno;
    }
    set_lock(file_.get(), holders_byte, F_UNLCK);
    set_lock(file_.get(), turn_byte, F_UNLCK);
    return error;
}

bool lock_as_open(int file) { return set_lock(file, openers_byte, F_RDLCK, F_OFD_SETLKW); }

bool is_locked_by_a_job(int file) {
    struct flock lock {
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = turn_byte, .l_len = openers_byte
    };
    return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool lock_out_all_others(int file) { return set_lock(file, turn_byte, F_WRLCK, F_OFD_SETLK, lock_bytes); }

}  // namespace jobmeter
