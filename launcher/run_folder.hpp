// The folder of a run, and the names in it: see docs/records.md.
#pragma once

#include <optional>

#include "agent/base/error.hpp"
#include "launcher/host.hpp"

namespace jobmeter {

struct JobFile {
    std::string run;
    bool is_outer = false;
    Command command;
    std::optional<int> exit_status;
};

class RunFolder {
public:
    explicit RunFolder(std::filesystem::path path) : path_(std::move(path)) {}

    // A new folder in the working directory, named after the job.
    static RunFolder create_named(std::string_view name);

    const std::filesystem::path& path() const { return path_; }
    std::filesystem::path records() const { return path_ / "records"; }

    // These throw Error where the folder cannot be written.
    void create() const;
    // Makes the folder this run's, unless it already is. Throws Error where it holds another.
    void claim(const JobFile& job) const;
    void rewrite(const JobFile& job) const;

    // Takes back a claim under which nothing was recorded.
    void release() const;

    struct Census {
        size_t settled = 0, being_written = 0;
        bool operator==(const Census&) const = default;
    };
    Census census() const;
    bool has_recorded(std::string_view host, const std::string& world, int rank) const;
    Error already_holds_a_run() const;

private:
    std::filesystem::path path_;
};

std::string record_stem(std::string_view host, int socket, std::string_view id);

// Which of the files of one record.
constexpr const char* settled_suffix = ".json";
constexpr const char* working_suffixes[] = {".a.json", ".b.json"};

// Letters, digits, '.', '_' and '-' stay, and anything else becomes '_'.
std::string as_file_name(std::string_view text);

}  // namespace jobmeter
