// What jobmeter tells the user. All of it goes to stderr: stdout is the job's.
#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include "common/os/error.hpp"
#include "common/os/text.hpp"

namespace jobmeter {

inline std::string describe(const Error& error) {
    return fmt::format("jobmeter: {}\n  remedy: {}\n", for_terminal(error.what()), for_terminal(error.remedy()));
}

// In one write, so that it is not interleaved with the ranks' output.
inline void print_on_stderr(std::string_view text) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

inline void say(const Error& error) { print_on_stderr(describe(error)); }
inline void say(std::string_view text) { print_on_stderr(fmt::format("jobmeter: {}\n", for_terminal(text))); }

}  // namespace jobmeter
