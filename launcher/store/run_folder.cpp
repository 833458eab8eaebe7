#include "launcher/store/run_folder.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/stat.h>

#include <algorithm>
#include <thread>

#include "common/os/error.hpp"
#include "common/os/kernel.hpp"
#include "common/record/job_lock.hpp"

namespace jobmeter {
namespace {

namespace fs = std::filesystem;

constexpr const char* job_file = record::job_file_name;
constexpr const char* report_files[] = {"report.json", "report.csv", "ranks.csv", "timeline.csv", "report.html"};

// Of no run if there is none that can be read.
JobFile read_job_file(const fs::path& path) try {
    return record::parse_job_file(read_when_written(path, "}"));
} catch (const record::Damage&) {
    return {};
}

}  // namespace

RunFolder RunFolder::create_named(std::string_view name) {
    const time_t now = time(nullptr);
    const std::string stem = fmt::format("jobmeter-{}-{:%Y%m%d-%H%M%S}", as_file_name(name), *localtime(&now));
    for (int attempt = 1;; ++attempt) {
        const std::string path = attempt == 1 ? stem : fmt::format("{}-{}", stem, attempt);
        if (mkdir(path.c_str(), 0777) == 0) return RunFolder(path);
        if (errno != EEXIST) throw RunFolder(path).unwritable(errno);
    }
}

void RunFolder::create() const {
    std::error_code error;
    fs::create_directories(records(), error);
    if (error) throw unwritable(error.value());
}

bool RunFolder::claim(const JobFile& job) const {
    // In this order: whatever another node of this run has written, it wrote after the job file.
    std::error_code ignored;
    const auto exists = [&](const char* name) { return fs::exists(path_ / name, ignored); };
    const bool is_used = fs::exists(records() / job_file, ignored) || !Kernel().list(records()).empty() ||
                         std::ranges::any_of(report_files, exists);
    if (!is_used) {
        create();
        if (access(path_.c_str(), W_OK) != 0) throw unwritable(errno);
        const int error = create_file(records() / job_file, text_of(job));
        if (error == 0) return true;
        if (error != EEXIST) throw unwritable(error);
    }
    return !job.is_outer && read_job_file(records() / job_file).run == job.run;
}

Error RunFolder::already_holds_a_run() const {
    return {fmt::format("the folder {} already holds a run", path_.string()),
            "choose another with -o, or remove this one"};
}

Error RunFolder::unwritable(int error) const {
    return {fmt::format("cannot write to the folder {} ({})", path_.string(), error_text(error)),
            "choose another with -o"};
}

void RunFolder::rewrite(const JobFile& job) const {
    create();
    if (const int error = write_anew(records() / job_file, text_of(job))) throw unwritable(error);
}

bool RunFolder::was_removed() const { return access((records() / job_file).c_str(), F_OK) != 0; }

void RunFolder::restore(const JobFile& job) const { create_file(records() / job_file, text_of(job)); }

bool RunFolder::shows_the_end_of(const std::string& run) const {
    const JobFile job = read_job_file(records() / job_file);
    return job.run == run && job.exit_status;
}

void RunFolder::release() const {
    for (const char* name : {job_file, record::unlocked_file_name}) unlink((records() / name).c_str());
    rmdir(records().c_str());
}

RunFolder::Census RunFolder::census() const {
    Census census;
    for (const std::string& name : Kernel().list(records())) {
        if (const auto file = record::parse_record_name(name))
            ++(file->is_working ? census.being_written : census.settled);
    }
    return census;
}

int create_file(const fs::path& path, std::string_view text) {
    const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file) return errno;
    const ssize_t written = write(file.get(), text.data(), text.size());
    if (written == std::ssize(text)) return 0;
    const int error = written < 0 ? errno : ENOSPC;
    unlink(path.c_str());
    return error;
}

int write_anew(const fs::path& path, std::string_view text) {
    std::error_code ignored;
    fs::create_directories(path.parent_path(), ignored);
    const fs::path arriving = path.parent_path() / ("." + path.filename().native());
    if (const int error = create_file(arriving, text)) return error;
    return rename(arriving.c_str(), path.c_str()) == 0 ? 0 : errno;
}

std::string read_when_written(const fs::path& path, std::string_view ending) {
    for (int attempt = 0; attempt < 100; ++attempt) {
        const auto text = Kernel().read_text(path, 16 << 20);
        if (!text || text->ends_with(ending)) return text.value_or("");
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    return "";
}

}  // namespace jobmeter
