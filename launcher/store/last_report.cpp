#include "launcher/store/last_report.hpp"

#include <thread>

#include "common/output/say.hpp"
#include "merge/merge.hpp"

namespace jobmeter {
namespace {

constexpr unsigned launcher_waits_s = 20, leader_lives_s = 3600;
constexpr std::chrono::milliseconds next_node_patience{500};

void let_go_of_stderr() { dup2(STDOUT_FILENO, STDERR_FILENO); }  // the leader's stdout is /dev/null

}  // namespace

DeadlineOnStderr::DeadlineOnStderr(Fd stderr_copy) {
    if (stderr_copy) dup2(stderr_copy.get(), STDERR_FILENO);
    stderr_copy.reset();
    // A thread, since no signal handler runs while a file system stalls.
    try {
        std::thread([] {
            sleep(launcher_waits_s);
            let_go_of_stderr();
            sleep(leader_lives_s);
            _exit(1);
        }).detach();
    } catch (const std::system_error&) {
        let_go_of_stderr();
    }
}

DeadlineOnStderr::~DeadlineOnStderr() { let_go_of_stderr(); }

void report_if_last(const Roster& roster, size_t ranks) {
    if (!roster.leave(ranks)) return;
    size_t merged = roster.ended_ranks();
    if (ranks == 0 && roster.folder().census() == RunFolder::Census{}) return roster.release();
    // The nodes of a short job may finish one after another, and each merge reads all their records.
    if (!roster.has_all_ranks()) {
        std::this_thread::sleep_for(next_node_patience);
        if (roster.is_anyone_at_work() || roster.ended_ranks() != merged) return;
    }
    // A node that started late may finish during this merge, and its fuller report must not be replaced by this one.
    for (;;) {
        try {
            merge::write_reports({roster.folder().path()}, {.job_has_ended = true});
        } catch (const Error& error) {
            return say(error);
        }
        const size_t ended = roster.ended_ranks();
        if (roster.is_anyone_at_work() || std::exchange(merged, ended) == ended) return;
    }
}

}  // namespace jobmeter
