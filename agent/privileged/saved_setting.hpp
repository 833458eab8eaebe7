// A hardware setting that jobs change and the last of them puts back. The original is on disk before the first
// write, so that the next run can undo a SIGKILL, and a changed value is never taken for the original.
#pragma once

#include <cstdint>
#include <functional>

#include "common/os/kernel.hpp"

namespace jobmeter {

class SavedSetting {
public:
    using Values = std::vector<std::uint64_t>;
    using Read = std::function<int(Values& appended_to)>;  // these return errno
    using Write = std::function<int(const Values& values)>;
    using Settle = std::function<void()>;

    // `file` holds the original's `count` values, and the locks by which jobs know of each other.
    // `write_back` is for the original, where that differs from another write. `settle` waits until it shows.
    SavedSetting(Fd file, size_t count, Read read, const Write& write, const Write& write_back = {}, Settle settle = {})
        : file_(std::move(file)),
          count_(count),
          read_(std::move(read)),
          write_(write),
          write_back_(write_back ? write_back : write),
          settle_(std::move(settle)) {}

    // Returns errno; EBUSY where another job holds other values.
    int hold(const Values& values);

    // Lets go, and restores the original unless another job still holds the setting. Returns errno.
    int restore();
    // The same in two halves, between which other jobs wait. Several settings must be begun in one order by all jobs.
    void begin_restore();
    int end_restore();

    // What the setting was before any job changed it. Empty if it cannot be read.
    Values original() const;

private:
    Values saved() const;

    Fd file_;
    size_t count_;
    Read read_;
    Write write_, write_back_;
    Settle settle_;
    std::optional<int> write_back_error_;  // between the halves, if there was a write
};

// The locks in such a file, which the kernel frees with the descriptor. The last one fails at once if the file is open.
bool lock_as_open(int file);
bool is_locked_by_a_job(int file);
bool lock_out_all_others(int file);

}  // namespace jobmeter
