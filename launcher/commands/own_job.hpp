// For the commands that learn about a node by measuring a load of jobmeter's own, the way that any job is measured.
#pragma once

#include <nlohmann/json.hpp>

#include "common/os/kernel.hpp"
#include "launcher/process/host.hpp"

namespace jobmeter {

// Throws Error.
nlohmann::json read_json(const std::filesystem::path& path);

struct Finished {
    int exit_status;
    std::string output;
};
// The program is named by its path. Throws Error.
Finished run_captured(const Command& command);

// The job has told the user on stderr why it failed.
struct AlreadySaid {};

class OwnJob {
public:
    // `jobmeter run OPTIONS -- jobmeter LOAD`, in a temporary folder. Throws AlreadySaid or Error where it fails.
    OwnJob(const Command& options, const Command& load);

    const std::filesystem::path& folder() const { return folder_.path; }
    const nlohmann::json& report() const { return report_; }
    const std::string& output() const { return output_; }

private:
    struct TemporaryFolder {
        TemporaryFolder();
        ~TemporaryFolder();
        std::filesystem::path path;
    };

    TemporaryFolder folder_;
    nlohmann::json report_;
    std::string output_;
};

// The load's markers, from the installation's own library. Throws Error.
class LoadMarkers {
public:
    LoadMarkers();

    template <class Work>
    void in_region(const std::string& name, Work work) const {
        begin_(name.c_str());
        work();
        end_(name.c_str());
    }

private:
    void (*begin_)(const char*);
    void (*end_)(const char*);
};

// Of the CPU on which the caller runs; 0 if unknown.
size_t last_cache_bytes(Kernel& kernel);

// Memory that no cache holds, first touched by the calling thread and so local to it.
class LargeArray {
public:
    LargeArray();

    size_t bytes() const { return words_.size() * sizeof words_[0]; }
    void read() const;
    void write();

private:
    std::vector<std::uint64_t> words_;
};

}  // namespace jobmeter
