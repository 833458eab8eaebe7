// What every command of the merge needs of the machine. Not for the launcher.
#pragma once

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "common/os/error.hpp"

namespace jobmeter::merge {

inline Error out_of_memory() {
    return {"there is not enough memory for a run of this size",
            "the records are unharmed: raise ulimit -v, or run jobmeter merge or diff on a node with more memory"};
}

inline unsigned own_cpus() {
    constexpr int most_threads = 16;  // beyond, writing the files is what takes the time
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? std::min(CPU_COUNT(&cpus), most_threads) : most_threads;
}

// Throws Error.
inline void make_output_folder(const std::filesystem::path& folder) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (!error && eaccess(folder.c_str(), W_OK) != 0) error = {errno, std::generic_category()};
    if (error) {
        throw Error(fmt::format("cannot write to the folder {} ({})", folder.string(), error.message()),
                    "choose another with -o");
    }
}

}  // namespace jobmeter::merge
