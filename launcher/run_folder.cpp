#include "launcher/run_folder.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/stat.h>

#include <algorithm>
#include <thread>

#include "agent/base/error.hpp"
#include "agent/base/kernel.hpp"
#include "agent/protocol/json.hpp"

namespace jobmeter {
namespace {

namespace fs = std::filesystem;

constexpr const char* job_file = "job.json";
constexpr const char* report_files[] = {"report.json", "report.csv", "ranks.csv", "timeline.csv", "report.html"};

Error unwritable(const fs::path& folder, const std::string& cause) {
    return {fmt::format("cannot write to the folder {} ({})", folder.string(), cause), "choose another with -o"};
}

// Returns errno.
int write_job_file(const fs::path& path, const JobFile& job) {
    const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file) return errno;
    const std::string text = dump_encoded({{"format", "jobmeter-job"},
                                           {"version", 1},
                                           {"run", job.run},
                                           {"form", job.is_outer ? "outer" : "inner"},
                                           {"command", job.command},
                                           {"exit_status", job.exit_status ? Json(*job.exit_status) : Json()}}) +
                             '\n';
    const ssize_t written = write(file.get(), text.data(), text.size());
    if (written == static_cast<ssize_t>(text.size())) return 0;
    const int error = written < 0 ? errno : ENOSPC;
    unlink(path.c_str());
    return error;
}

// Another node's leader may be writing it at this moment.
std::string run_of(const fs::path& path) {
    for (int attempt = 0; attempt < 100; ++attempt) {
        const auto text = Kernel().read_text(path, 16 << 20);
        if (!text) break;
        try {
            return parse_encoded(*text).at("run").get<std::string>();
        } catch (const Json::exception&) {
            std::this_thread::sleep_for(std::chrono::milliseconds(20));
        }
    }
    return "";
}

std::string record_prefix(std::string_view host) { return percent_encode(host, "/\\ :*?\"<>|") + ".socket"; }

}  // namespace

RunFolder RunFolder::create_named(std::string_view name) {
    const time_t now = time(nullptr);
    const std::string stem = fmt::format("jobmeter-{}-{:%Y%m%d-%H%M%S}", as_file_name(name), *localtime(&now));
    for (int attempt = 1;; ++attempt) {
        const std::string path = attempt == 1 ? stem : fmt::format("{}-{}", stem, attempt);
        if (mkdir(path.c_str(), 0777) == 0) return RunFolder(path);
        if (errno != EEXIST) throw unwritable(path, error_text(errno));
    }
}

void RunFolder::create() const {
    std::error_code error;
    fs::create_directories(records(), error);
    if (error) throw unwritable(path_, error.message());
}

void RunFolder::claim(const JobFile& job) const {
    // In this order: whatever another node of this run has written, it wrote after the job file.
    std::error_code ignored;
    const auto exists = [&](const char* name) { return fs::exists(path_ / name, ignored); };
    const bool is_used =
        !Kernel().list(records()).empty() || std::any_of(std::begin(report_files), std::end(report_files), exists);
    if (!is_used) {
        create();
        if (access(path_.c_str(), W_OK) != 0) throw unwritable(path_, error_text(errno));
        const int error = write_job_file(records() / job_file, job);
        if (error == 0) return;
        if (error != EEXIST) throw unwritable(path_, error_text(error));
    }
    if (job.is_outer || run_of(records() / job_file) != job.run) throw already_holds_a_run();
}

Error RunFolder::already_holds_a_run() const {
    return {fmt::format("the folder {} already holds a run", path_.string()),
            "choose another with -o, or remove this one"};
}

bool RunFolder::has_recorded(std::string_view host, const std::string& world, int rank) const {
    for (const std::string& name : Kernel().list(records())) {
        if (!name.starts_with(record_prefix(host))) continue;
        try {
            const Json record = parse_encoded(Kernel().read_text(records() / name, 256 << 20).value_or(""));
            for (const Json& entry : record.at("ranks")) {
                if (entry.at("rank") == rank &&
                    record.at("worlds").at(entry.at("world").get<size_t>()).at("id") == world)
                    return true;
            }
        } catch (const Json::exception&) {
            continue;  // a file that an agent has yet to fill
        }
    }
    return false;
}

void RunFolder::rewrite(const JobFile& job) const {
    const fs::path next = records() / ".job.next";
    int error = write_job_file(next, job);
    if (!error && rename(next.c_str(), (records() / job_file).c_str()) != 0) error = errno;
    if (error) throw unwritable(path_, error_text(error));
}

void RunFolder::release() const {
    unlink((records() / job_file).c_str());
    rmdir(records().c_str());
}

RunFolder::Census RunFolder::census() const {
    Census census;
    for (const std::string& name : Kernel().list(records())) {
        if (name.find(".socket") == std::string::npos || !name.ends_with(settled_suffix)) continue;
        const bool working = name.ends_with(working_suffixes[0]) || name.ends_with(working_suffixes[1]);
        ++(working ? census.being_written : census.settled);
    }
    return census;
}

std::string record_stem(std::string_view host, int socket, std::string_view id) {
    return fmt::format("{}{}.{}", record_prefix(host), socket, id);
}

std::string as_file_name(std::string_view text) {
    std::string name(text.substr(0, 100));
    for (char& letter : name) {
        if (!std::isalnum(static_cast<unsigned char>(letter)) && letter != '.' && letter != '-') letter = '_';
    }
    return name;
}

}  // namespace jobmeter
