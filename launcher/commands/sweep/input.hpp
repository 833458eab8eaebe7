// Gives each run of a sweep the same input. A file is rewound. What runs read from a pipe or a socket is kept
// for the later ones; nothing is waited for or taken from it unless a run reads, as it may be idle or another's.
#pragma once

#include <filesystem>
#include <functional>
#include <string_view>
#include <vector>

#include "common/os/fd.hpp"

namespace jobmeter {

class SweepInput {
public:
    explicit SweepInput(int number);
    // The standard input, the other files that are open for reading, and pipes such as bash's <(...) makes.
    // Before any file is opened, which could take the number of a closed input.
    static std::vector<SweepInput> all_inherited(std::string_view command_line);

    // Before each run. The copy is a file without a name in `folder`. Throws Error.
    void rewind(const std::filesystem::path& folder);
    // In the run's process.
    void connect();
    // Feeds the run until `wait_for_run` returns. Throws Error where the run has not got the whole input.
    void feed_during(const std::function<void()>& wait_for_run);

private:
    struct Pipe {
        Fd out, in;
    };

    static Pipe new_pipe();
    int feed();
    ssize_t offer_new_input();
    size_t wait_until_read(size_t offered);
    bool wait_for(int fd, short event, int timeout_ms = -1) const;

    int number_;
    off_t file_start_;
    bool is_pipe_ = false, is_socket_ = false;
    Fd copy_;
    Pipe to_run_, stop_;
};

}  // namespace jobmeter
