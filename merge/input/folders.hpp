// Reads run folders: each agent's newest valid record, all of one run.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "common/os/error.hpp"
#include "merge/base/workers.hpp"
#include "merge/input/record.hpp"

namespace jobmeter::merge {

struct Warning {
    std::string kind, message;
    std::vector<std::string> hosts;
};

// Whose record a file is.
struct AgentId {
    std::string host;
    unsigned socket = 0;
    std::string leader;
    auto operator<=>(const AgentId&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads <=>
};

// The same of a GPU or a node meter.
struct DeviceId {
    std::string host, kind, id, leader;
    auto operator<=>(const DeviceId&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads <=>
};

// Of a job that still runs.
struct Progress {
    static constexpr double longest_silence_s = 180;  // three times the longest interval between two saves

    bool is_silent() const { return age_s > longest_silence_s; }

    bool is_certain = false;                // its lock is held; otherwise only recent saves speak for it
    std::optional<uint64_t> saved_unix_ns;  // the newest save, by its host's clock
    double age_s = 0;                       // of that save
    std::map<DeviceId, Record> earlier;     // for sockets too: the totals of the save before the last
};

struct Found {
    JobFile job;
    std::vector<Record> records;    // sorted by AgentId
    std::vector<AgentId> unusable;  // agents that left only damaged files
    std::vector<Warning> warnings;
    bool damage = false;
    std::vector<Record> device_records;
    std::vector<DeviceId> unusable_devices;
    std::optional<Progress> progress;
    bool may_be_suspended = false;  // it has long been silent, where no lock tells that from its end
};

// The job may yet do so.
struct NothingSavedYet : Error {
    using Error::Error;
};

class RecordCache;
struct HowToRead {
    bool job_has_ended = false;    // the caller knows that, whatever the folder shows
    RecordCache* cache = nullptr;  // for reading one run again and again
};

// Throws Damage.
std::string read_text(const std::filesystem::path& path, size_t most_bytes = max_record_bytes);

// Throws Error if there is no usable record, or if the folders hold different runs.
Found read_folders(const std::vector<std::filesystem::path>& folders, Workers& workers, const HowToRead& how = {});

}  // namespace jobmeter::merge
