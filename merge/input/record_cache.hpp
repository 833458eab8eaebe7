// Follows the files of a job that still writes them, and reads each save only once.
#pragma once

#include <map>
#include <span>

#include "common/os/clock.hpp"
#include "common/record/file_names.hpp"
#include "merge/input/folders.hpp"

namespace jobmeter::merge {

struct RecordFile {
    DeviceId owner() const { return {name.host, name.device.kind, name.device.id, name.id}; }

    std::filesystem::path path;
    record::RecordName name;
    bool beside_job_file = false;
};

class RecordCache {
public:
    struct Saves {
        Record newest;
        std::optional<Record> earlier;  // only its time, its counts and its regions' seconds
    };

    // Reads those that are new or have changed. Returns whether each agent has a record.
    bool update(std::span<const RecordFile> files, Workers& workers);

    // Null if no file of that agent has been whole so far.
    const Saves* saves_of(const RecordFile& file) const;
    // Empty if it was whole.
    const std::string& damage_of(const RecordFile& file) const { return files_.at(file.path.native()).damage; }

    size_t records_read() const { return records_read_; }
    // By this host's own clock: when an agent was last seen to save again.
    std::optional<Nanoseconds> last_news() const { return last_news_; }

private:
    using Stamp = std::tuple<uint64_t, int64_t, Nanoseconds>;  // the file's number, size and time of change
    struct File {
        Stamp stamp;
        std::string damage;
    };

    void keep(const RecordFile& file, Record record);

    std::map<std::string, File> files_;
    std::map<DeviceId, Saves> saves_;
    size_t records_read_ = 0;
    std::optional<Nanoseconds> last_news_;
};

}  // namespace jobmeter::merge
