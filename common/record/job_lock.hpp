// How a reader of a run's folder tells whether the job still runs. Each process that writes there holds a shared lock
// on job.json. A lock needs no clock and no writes, lasts while the job is suspended, and goes when its holder dies.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "common/os/fd.hpp"

namespace jobmeter::record {

// In records/, of a run of which some process could take no lock that other hosts see.
inline constexpr const char* unlocked_file_name = ".unlocked";
// The locked job.json, from when another with the exit status takes its name until the last records are in.
inline constexpr const char* ending_file_name = ".ending";

class JobLock {
public:
    JobLock() = default;
    // Takes it in a thread, since a server of locks that does not answer must not hold up the job.
    explicit JobLock(const std::filesystem::path& records);

    // Before job.json is replaced.
    void outlast_job_file() const;
    void release();

private:
    std::filesystem::path records_;
    std::shared_ptr<Fd> file_;
};

enum class LockState { free, unknown, held };

// Only asks, so it needs no right to write and never stands in the job's way.
LockState job_lock_state(const std::filesystem::path& records);

// Of a line of /proc/self/mountinfo: whether a lock there is seen by all who can reach the file.
bool has_coherent_locks(std::string_view mount);

}  // namespace jobmeter::record
