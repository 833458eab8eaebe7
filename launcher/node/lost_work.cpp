#include "launcher/node/lost_work.hpp"

#include <algorithm>
#include <thread>

#include "common/protocol/tables.hpp"

namespace jobmeter {
namespace {

constexpr Nanoseconds ending_patience = 300 * millisecond;

bool has_marker_library(Kernel& kernel, pid_t pid) {
    return kernel.read_text(proc_file(pid, "maps")).value_or("").find("/libjobmeter.so") != std::string::npos;
}

// Empty for a process outside any run, or with a cleaned environment, or that is ending.
std::string token_of(Kernel& kernel, pid_t pid) {
    const std::string rank = value_of(environment_of(kernel, pid), marker::rank_variable);
    const std::vector<std::string_view> parts = split(rank, ':');
    return parts.size() > 1 ? std::string(parts[1]) : "";
}

}  // namespace

// Each time after twice as long, as a program nearly always loads the library at its start.
void MarkerSearch::look(Kernel& kernel, pid_t rank, const std::string& token) {
    if (was_seen_ || clock_ns() < next_look_) return;
    next_look_ = 2 * clock_ns() - started_at_;
    std::vector<pid_t> family = descendants_of(kernel, rank);
    family.push_back(rank);
    was_seen_ = std::ranges::any_of(family, [&](pid_t pid) {
        if (!has_marker_library(kernel, pid)) return false;
        const std::string its_token = token_of(kernel, pid);
        // One that has just ended has no token either, and by now no library.
        return its_token.empty() ? has_marker_library(kernel, pid) : its_token == token;
    });
}

void Survivors::rank_ended(pid_t pid, const std::string& token) {
    tokens_.insert(token);
    if (pid > 0) rank_pids_.insert(pid);
}

std::vector<message::Note> Survivors::note_marking(pid_t pid, const std::string& token) {
    if (!tokens_.contains(token) || !noted_.insert(pid).second) return {};
    return {{"markers_outlived_rank", name_of(kernel_, pid)}};
}

void Survivors::look() {
    if (tokens_.empty()) return;
    // Pids rise until they wrap, so the node's many older processes need no look.
    const pid_t newest = kernel_.read_integer<pid_t>("/proc/sys/kernel/ns_last_pid").value_or(0);
    const pid_t first = rank_pids_.empty() || newest < *rank_pids_.rbegin() ? 0 : *rank_pids_.begin();
    for (const std::string& name : kernel_.list("/proc")) {
        const pid_t pid = parse_integer<pid_t>(name).value_or(0);
        if (pid > first && !noted_.contains(pid) && tokens_.contains(token_of(kernel_, pid)))
            found_.try_emplace(pid, clock_ns() + ending_patience);
    }
    tokens_.clear();
    rank_pids_.clear();
    noted_.clear();
}

std::vector<message::Note> Survivors::take_notes(bool is_last) {
    std::vector<message::Note> notes;
    const auto is_decided = [&](const auto& survivor) {
        const auto [pid, deadline] = survivor;
        if (unique_name_of(kernel_, pid).empty()) return true;
        if (clock_ns() < deadline) return false;
        const char* kind = has_marker_library(kernel_, pid) ? "markers_outlived_rank" : "outlived_rank";
        if (!token_of(kernel_, pid).empty()) notes.push_back({kind, name_of(kernel_, pid)});
        return true;
    };
    for (;;) {
        std::erase_if(found_, is_decided);
        if (!is_last || found_.empty()) return notes;
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
}

}  // namespace jobmeter
