// Notices work of a node's ranks that the report lacks: markers that never reached the leader, and processes that
// outlived their rank.
#pragma once

#include <set>

#include "common/protocol/messages.hpp"
#include "launcher/process/processes.hpp"

namespace jobmeter {

// Whether one rank has the marker library, for as long as it has not marked.
class MarkerSearch {
public:
    // `is_linked`: a program on the rank's command line has the library, so even one that is too short to be seen
    // counts.
    MarkerSearch(Nanoseconds started_at, bool is_linked) : started_at_(started_at), is_linked_(is_linked) {}

    void look(Kernel& kernel, pid_t rank, const std::string& token);
    void give_up() { next_look_ = std::numeric_limits<Nanoseconds>::max(); }
    // The program on a script's line is evidently for another process to run.
    void forget_command() { is_linked_ = false; }
    // For a rank that has ended without a marker. A program that fails may never have been loaded.
    bool has_found(bool may_have_run) const { return was_seen_ || (is_linked_ && may_have_run); }

private:
    Nanoseconds started_at_, next_look_ = 0;
    bool is_linked_, was_seen_ = false;
};

// Those functions that return notes return what the record is to say.
class Survivors {
public:
    explicit Survivors(Kernel& kernel) : kernel_(kernel) {}

    void rank_ended(pid_t pid, const std::string& token);
    // A process with markers, and this token, has no rank any more.
    std::vector<message::Note> note_marking(pid_t pid, const std::string& token);
    // For when the node has no live rank.
    void look();
    // Processes that are about to end get a moment to do so. Only the last call waits for that.
    std::vector<message::Note> take_notes(bool is_last);

private:
    Kernel& kernel_;
    std::set<std::string, std::less<>> tokens_;  // of the ranks that have ended since the last look
    std::set<pid_t> rank_pids_, noted_;
    std::map<pid_t, Nanoseconds> found_;  // with the time by which each is to end
};

}  // namespace jobmeter
