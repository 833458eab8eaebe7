#include "launcher/leader/last_report.hpp"

#include <thread>

#include "launcher/say.hpp"
#include "merge/merge.hpp"

namespace jobmeter {
namespace {

constexpr unsigned launcher_waits_s = 20, leader_lives_s = 600;

void let_go_of_stderr() { dup2(STDOUT_FILENO, STDERR_FILENO); }  // the leader's stdout is /dev/null

}  // namespace

DeadlineOnStderr::DeadlineOnStderr(Fd stderr_copy) {
    if (stderr_copy) dup2(stderr_copy.get(), STDERR_FILENO);
    stderr_copy.reset();
    // A thread, since no signal handler runs while a file system stalls.
    std::thread([] {
        sleep(launcher_waits_s);
        let_go_of_stderr();
        sleep(leader_lives_s);
        _exit(1);
    }).detach();
}

DeadlineOnStderr::~DeadlineOnStderr() { let_go_of_stderr(); }

void report_if_last(const RunFolder& folder) {
    // A node that started late may finish during this merge, and its fuller report must not be replaced by this one.
    RunFolder::Census merged;
    for (RunFolder::Census now = folder.census(); now.being_written == 0 && now != merged; now = folder.census()) {
        merged = now;
        try {
            merge::write_reports({folder.path()});
        } catch (const Error& error) {
            return say(error);
        }
    }
}

}  // namespace jobmeter
