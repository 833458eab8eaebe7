#include "merge/input/progress.hpp"

#include <cmath>

#include "merge/base/wording.hpp"

namespace jobmeter::merge {
namespace {

constexpr uint64_t first_saves_ns = 5 * second;  // by then an agent that has not saved never will

std::string launch_of(const Record& record) { return record.worlds.empty() ? "" : record.worlds.back().id; }

// A node's agents do not make their first saves at once. Its step counts when they all have.
void leave_out_first_saves(Found& found) {
    std::set<LeaderId> starting;
    for (const AgentId& agent : found.unusable) starting.emplace(agent.host, agent.leader);
    for (const DeviceId& device : found.unusable_devices) starting.emplace(device.host, device.leader);
    for (const Record& record : found.records) {
        if (record.time_ns > first_saves_ns) starting.erase(leader_of(record));
    }
    const auto is_of_starting = [&](const Record& record) { return starting.contains(leader_of(record)); };
    const auto is_starting = [&](const auto& id) { return starting.contains({id.host, id.leader}); };
    std::erase_if(found.records, is_of_starting);
    std::erase_if(found.device_records, is_of_starting);
    std::erase_if(found.unusable, is_starting);
    std::erase_if(found.unusable_devices, is_starting);
}

}  // namespace

void judge_progress(Found& found, record::LockState lock, const RecordCache& cache) {
    // With no process above the nodes, the job ends with their ranks, though a leader may stay a little longer.
    if (!found.job.is_outer && found.unusable.empty() && std::ranges::all_of(found.records, &Record::finished)) return;

    Progress progress{.is_certain = lock == record::LockState::held};
    for (const Record& record : found.records) {
        if (!record.start_unix_ns) continue;
        const uint64_t saved = *record.start_unix_ns + record.time_ns + record.suspended_ns;
        progress.saved_unix_ns = std::max(progress.saved_unix_ns.value_or(0), saved);
    }
    // A save that is dated ahead counts as an old one, or a wrong clock could keep a dead job running for years.
    const double by_clocks = in_seconds(clock_ns(CLOCK_REALTIME)) - to_seconds(progress.saved_unix_ns.value_or(0));
    progress.age_s = progress.is_certain ? std::max(by_clocks, 0.0) : std::abs(by_clocks);
    if (const auto news = cache.last_news()) progress.age_s = std::min(progress.age_s, in_seconds(clock_ns() - *news));

    found.may_be_suspended = !progress.is_certain && progress.is_silent() && !found.records.empty();
    if (found.may_be_suspended) return;
    found.progress = std::move(progress);
    leave_out_first_saves(found);
}

// Each record is compared with those of its own launch, so no two hosts' clocks need to agree.
void account_for_progress(Run& run) {
    std::map<std::string, uint64_t> reached_ns;
    for (const Record& record : run.records) {
        uint64_t& reached = reached_ns[launch_of(record)];
        reached = std::max(reached, record.time_ns);
    }
    Count longest_ns = 0;
    for (const RunSocket& socket : run.sockets) longest_ns = std::max(longest_ns, socket.time_ns);

    Concerned late;
    for (size_t i = 0; i < run.records.size(); ++i) {
        const Record& record = run.records[i];
        if (record.finished) continue;
        const uint64_t lag_ns = reached_ns[launch_of(record)] - record.time_ns;
        if (Count{lag_ns} * 10 > longest_ns) run.uneven = true;
        const auto has_succeeded_it = [&](size_t other) {
            return run.records[other].start_ns >= record.start_ns + record.time_ns && other != i &&
                   run.overlaps[other] == Overlap::none;
        };
        if (to_seconds(lag_ns) > Progress::longest_silence_s ||
            std::ranges::any_of(run.sockets[run.socket_of[i]].records, has_succeeded_it)) {
            late.add(record.host, record.socket);
        } else {
            run.open_records.push_back(i);
        }
    }
    for (const RunDevice& device : run.devices) {
        const DevicePart& part = device.parts.back();
        if (!part.lack && part.record.time_ns > part.due_ns + longest_ns / 10) run.uneven = true;
    }
    if (!late) return;
    run.complete = false;
    run.warnings.push_back({"silent_agent",
                            fmt::format("the job goes on, but the figures of {} lack the time after its last save; "
                                        "check that the node is up and can write to the run's folder",
                                        late.names()),
                            late.hosts()});
}

double seconds_of(const Run& run, std::span<const RunSocket> sockets) {
    const auto is_open = [&](size_t index) { return std::ranges::binary_search(run.open_records, index); };
    std::map<std::string, uint64_t> reached_ns;
    for (const RunSocket& socket : sockets) {
        for (const size_t index : socket.records) {
            if (!is_open(index)) continue;
            uint64_t& reached = reached_ns[launch_of(run.records[index])];
            reached = std::max(reached, run.records[index].time_ns);
        }
    }
    Count longest_ns = 0, all_lags_ns = 0, ranks = 0;
    for (const RunSocket& socket : sockets) {
        uint64_t behind_ns = 0;
        for (const size_t index : socket.records) {
            if (!is_open(index)) continue;
            const Record& record = run.records[index];
            const uint64_t lag_ns = reached_ns[launch_of(record)] - record.time_ns;
            behind_ns = std::max(behind_ns, lag_ns);
            all_lags_ns += Count{lag_ns} * record.members.size();
            ranks += record.members.size();
        }
        longest_ns = std::max(longest_ns, socket.time_ns + behind_ns);
    }
    return to_seconds(longest_ns - (ranks ? all_lags_ns / ranks : 0));
}

std::map<std::string, double> seconds_of_nodes(const Run& run) {
    std::map<std::string, double> seconds;
    for (auto first = run.sockets.begin(); first != run.sockets.end();) {
        const std::string& host = run.first_record(*first).host;
        const auto end = std::find_if(first, run.sockets.end(),
                                      [&](const RunSocket& socket) { return run.first_record(socket).host != host; });
        seconds[host] = seconds_of(run, {first, end});
        first = end;
    }
    return seconds;
}

}  // namespace jobmeter::merge
