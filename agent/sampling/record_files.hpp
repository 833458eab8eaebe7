// Overwrites two open files in turn, so that one of them is whole whenever the agent is killed. It has its own
// thread, as a file system may stall.
#pragma once

#include <array>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "common/os/fd.hpp"

namespace jobmeter {

class RecordFiles {
public:
    // `saved` is told which file holds the newest whole record, or -1, after each attempt.
    using Saved = std::function<void(int file, bool last)>;

    RecordFiles(std::array<Fd, 2> files, Saved saved);
    // Waits for the last record to be written.
    ~RecordFiles();

    // Memory that gets the last record at once, whatever the disk does.
    void keep_last_in(Fd spare) { spare_ = std::move(spare); }

    // Replaces a record that is still waiting. `durable`: see that it reaches the disk, and so outlives the node.
    void save(std::string record, bool durable, bool last);

private:
    struct Pending {
        std::string text;
        bool durable, last;
    };

    void write_until_last();

    std::array<Fd, 2> files_;
    Fd spare_;
    Saved saved_;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::optional<Pending> pending_;
    bool closing_ = false;
    std::thread writer_;
};

}  // namespace jobmeter
