#include "common/output/staged_file.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <random>
#include <utility>

#include "common/os/error.hpp"
#include "common/os/text.hpp"

namespace jobmeter {
namespace {

const char* remedy_for(int error) {
    switch (error) {
    case ENOSPC: return "make room there";
    case EDQUOT: return "make room within your quota";
    case EFBIG: return "raise ulimit -f";
    case EMFILE: return "raise ulimit -n";
    case EACCES:
    case EPERM: return "get permission to write to that folder";
    case EROFS: return "mount that file system for writing";
    case EISDIR: return "move the folder of that name away";
    default: return "check that folder and its file system";
    }
}

}  // namespace

StagedFile::StagedFile(std::filesystem::path target) : target_(std::move(target)) {
    // Random, since processes on several hosts may merge one folder at once.
    std::random_device random;
    staged_ = target_.parent_path() / fmt::format(".{}.{:08x}{:08x}", target_.filename().string(), random(), random());
    file_ = std::fopen(staged_.c_str(), "wxe");
    if (!file_) fail();
}

StagedFile::~StagedFile() {
    if (file_) std::fclose(file_);
    if (!staged_.empty()) std::remove(staged_.c_str());
}

void StagedFile::write(std::string_view text) {
    if (std::fwrite(text.data(), 1, text.size(), file_) != text.size()) fail();
}

void StagedFile::close() {
    if (std::fclose(std::exchange(file_, nullptr)) != 0) fail();
}

void StagedFile::replace_target() {
    if (std::rename(staged_.c_str(), target_.c_str()) != 0) fail();
    staged_.clear();
}

void StagedFile::fail() const {
    const int error = errno;
    // A limit of this process would follow it to any other folder.
    const char* otherwise = error == EFBIG || error == EMFILE ? "" : ", whose -o writes the reports elsewhere";
    throw Error(
        fmt::format("cannot write {}: {}", for_terminal(target_.string()), std::generic_category().message(error)),
        fmt::format("{}, and give the run folder to `jobmeter merge`{}", remedy_for(error), otherwise));
}

}  // namespace jobmeter
