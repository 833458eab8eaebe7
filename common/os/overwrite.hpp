#pragma once

#include <unistd.h>

#include <cerrno>
#include <string_view>

namespace jobmeter {

// Empties the file first, as a mixture of two records could pass for a valid one. `durable`: see that it reaches the
// disk.
inline bool overwrite(int file, std::string_view text, bool durable) {
    if (ftruncate(file, 0) != 0) return false;
    for (size_t written = 0; written < text.size();) {
        const ssize_t size = TEMP_FAILURE_RETRY(pwrite(file, text.data() + written, text.size() - written, written));
        if (size <= 0) return false;
        written += size;
    }
    return !durable || fdatasync(file) == 0;
}

}  // namespace jobmeter
