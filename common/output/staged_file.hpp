#pragma once

#include <cstdio>
#include <filesystem>
#include <string_view>

namespace jobmeter {

// A file written under a name of its own, which takes the target's place only when it is whole. Failures throw Error.
class StagedFile {
public:
    explicit StagedFile(std::filesystem::path target);
    StagedFile(const StagedFile&) = delete;
    StagedFile& operator=(const StagedFile&) = delete;
    ~StagedFile();

    void write(std::string_view text);
    void close();
    void replace_target();

private:
    [[noreturn]] void fail() const;

    std::filesystem::path target_, staged_;
    std::FILE* file_ = nullptr;
};

}  // namespace jobmeter
