#include "launcher/commands/own_job.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <fstream>

#include "common/os/error.hpp"
#include "common/os/text.hpp"
#include "launcher/process/installation.hpp"
#include "launcher/process/processes.hpp"

namespace jobmeter {
namespace {

std::string contents_of(const Fd& memory) {
    return Kernel().read_text(fmt::format("/proc/self/fd/{}", memory.get()), 64 << 20).value_or("");
}

// Eight times the last cache, which some processors have of over half a gigabyte, if the memory allows.
size_t large_array_words() {
    Kernel kernel;
    const size_t memory = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
    return std::max(std::min(8 * last_cache_bytes(kernel), memory / 4), size_t{256} << 20) / sizeof(std::uint64_t);
}

}  // namespace

// Not by fork, which would copy the page tables of a large array.
Finished run_captured(const Command& command) {
    const Fd output(memfd_create("output", MFD_CLOEXEC));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
    pid_t child = 0;
    const int error = posix_spawn(&child, command[0].c_str(), &actions, nullptr, as_argv(command).data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error) {
        throw Error(fmt::format("cannot start {} ({})", command[0], error_text(error)),
                    error == ENOENT ? "install jobmeter again" : "raise ulimit -u");
    }
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return {exit_status_from(status), contents_of(output)};
}

nlohmann::json read_json(const std::filesystem::path& path) {
    nlohmann::json json = nlohmann::json::parse(std::ifstream(path), nullptr, false);
    if (!json.is_object()) throw Error(fmt::format("{} is missing or is not JSON", path.string()), "write it again");
    return json;
}

OwnJob::TemporaryFolder::TemporaryFolder() {
    const char* chosen = getenv("TMPDIR");
    std::string name = fmt::format("{}/jobmeter-XXXXXX", chosen ? chosen : "/tmp");
    if (!mkdtemp(name.data())) {
        throw Error(fmt::format("cannot create {} ({})", name, error_text(errno)), "set TMPDIR to a writable folder");
    }
    path = name;
}

OwnJob::TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
}

OwnJob::OwnJob(const Command& options, const Command& load) {
    Command arguments{own_executable(), "run", "--own-job", "-o", folder()};
    arguments.insert(arguments.end(), options.begin(), options.end());
    arguments.insert(arguments.end(), {"--", own_executable()});
    arguments.insert(arguments.end(), load.begin(), load.end());
    Finished finished = run_captured(arguments);
    if (!std::filesystem::exists(folder() / "report.json")) throw AlreadySaid{};
    if (finished.exit_status != 0) {
        throw Error(fmt::format("jobmeter's own load ended with status {}", finished.exit_status),
                    fmt::format("check that the job may use {} MB of memory", large_array_words() * 8 >> 20));
    }
    report_ = read_json(folder() / "report.json");
    output_ = std::move(finished.output);
}

LoadMarkers::LoadMarkers() {
    void* library = dlopen(installed("lib/libjobmeter.so.0").c_str(), RTLD_NOW);
    if (!library) throw Error(dlerror(), "install jobmeter again");
    begin_ = reinterpret_cast<decltype(begin_)>(dlsym(library, "jobmeter_begin"));
    end_ = reinterpret_cast<decltype(end_)>(dlsym(library, "jobmeter_end"));
}

// From sysfs, since the C library says 0 on some processors, and gives all chiplets' caches together on others.
size_t last_cache_bytes(Kernel& kernel) {
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}/cache/", std::max(sched_getcpu(), 0));
    size_t kibibytes = 0;
    for (const std::string& cache : kernel.list(folder)) {
        const std::string size = kernel.read_text(folder + cache + "/size").value_or("");
        kibibytes = std::max(kibibytes, parse_integer<size_t>(size.substr(0, size.find('K'))).value_or(0));
    }
    return kibibytes << 10;
}

LargeArray::LargeArray() : words_(large_array_words(), 1) {}

// One word of each cache line moves the whole line.
void LargeArray::read() const {
    const volatile std::uint64_t* words = words_.data();
    for (size_t at = 0; at < words_.size(); at += 8) words[at];
}

void LargeArray::write() {
    volatile std::uint64_t* words = words_.data();
    for (size_t at = 0; at < words_.size(); at += 8) words[at] = at;
}

}  // namespace jobmeter
