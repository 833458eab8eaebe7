#include "common/output/staged_file.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <random>
#include <utility>

#include "common/os/error.hpp"
#include "common/os/text.hpp"

namespace jobmeter {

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
    const std::string cause = std::generic_category().message(errno);
    throw Error(fmt::format("cannot write {}: {}", for_terminal(target_.string()), cause),
                "make room there, or copy the run folder to where you may write, and run `jobmeter merge` on it");
}

}  // namespace jobmeter
