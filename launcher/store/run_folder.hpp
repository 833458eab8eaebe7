// The folder of a run, and the names in it: see docs/records.md.
#pragma once

#include <optional>

#include "common/os/error.hpp"
#include "common/record/file_names.hpp"
#include "common/record/record.hpp"
#include "launcher/process/host.hpp"

namespace jobmeter {

using record::JobFile, record::record_stem, record::settled_suffix, record::working_suffixes;

class RunFolder {
public:
    explicit RunFolder(std::filesystem::path path) : path_(std::move(path)) {}

    // A new folder in the working directory, named after the job.
    static RunFolder create_named(std::string_view name);

    const std::filesystem::path& path() const { return path_; }
    std::filesystem::path records() const { return path_ / "records"; }

    // These throw Error where the folder cannot be written.
    void create() const;
    // Makes the folder this run's, unless it already is. False where it holds another.
    bool claim(const JobFile& job) const;
    void rewrite(const JobFile& job) const;

    // For a job that has cleaned its working directory.
    bool was_removed() const;
    void restore(const JobFile& job) const;

    // Whether the folder shows that this outer-form run has ended.
    bool shows_the_end_of(const std::string& run) const;

    // Takes back a claim under which nothing was recorded.
    void release() const;

    struct Census {
        size_t settled = 0, being_written = 0;
        bool operator==(const Census&) const = default;
    };
    Census census() const;

    Error already_holds_a_run() const;
    Error unwritable(int error) const;

private:
    std::filesystem::path path_;
};

// Returns errno, which is EEXIST where there is such a file.
int create_file(const std::filesystem::path& path, std::string_view text);
// Under another name first, so that it is whole or not there. Returns errno.
int write_anew(const std::filesystem::path& path, std::string_view text);
// For a file that another node may be writing at this moment. Empty if it cannot be read, or never gets this ending.
std::string read_when_written(const std::filesystem::path& path, std::string_view ending);

}  // namespace jobmeter
