// A hardware setting that jobs change and the last of them puts back. The original is on disk before the first
// write, so that the next run can undo a SIGKILL, and a changed value is never taken for the original.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "agent/base/fd.hpp"

namespace jobmeter {

class SavedSetting {
public:
    using Read = std::function<int(std::uint64_t& value)>;  // these return errno
    using Write = std::function<int(std::uint64_t value)>;

    // `file` holds the original, and the locks by which jobs know of each other.
    SavedSetting(Fd file, Read read, Write write)
        : file_(std::move(file)), read_(std::move(read)), write_(std::move(write)) {}

    // Returns errno; EBUSY where another job holds another value.
    int hold(std::uint64_t value);

    // Lets go, and restores the original unless another job still holds the setting. Returns errno.
    int restore();

    // What the setting was before any job changed it.
    std::optional<std::uint64_t> original() const;

private:
    std::optional<std::uint64_t> saved() const;

    Fd file_;
    Read read_;
    Write write_;
};

}  // namespace jobmeter
