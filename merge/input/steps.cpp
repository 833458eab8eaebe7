#include "merge/input/steps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "merge/base/wording.hpp"

namespace jobmeter::merge {
namespace {

// Launches follow one another even if one's first ranks start before the other's last ones have ended.
constexpr double ragged_edge = 0.05;
constexpr double tolerable_stagger = 0.1;  // of a launch's time

// One time axis for all hosts, in seconds, by their wall clocks. Old records lack those, and then all hosts begin at 0.
// It stands still while the job is suspended.
class Clocks {
public:
    explicit Clocks(const std::vector<Record>& records)
        : agree_(std::ranges::all_of(records, [](const Record& record) { return record.start_unix_ns.has_value(); })) {
        // One offset for a host, so that a wall clock which is set during the run cannot reorder its steps.
        for (const Record& record : records) {
            const Record*& first = first_[{record.host, record.machine.boot_id}];
            if (!first || record.start_ns < first->start_ns) first = &record;
        }
        if (agree_ && !records.empty()) zero_ = to_seconds(*records.front().start_unix_ns);
        // A job's nodes are suspended together, so one socket tells of all.
        std::map<std::pair<std::string, unsigned>, uint64_t> suspended_ns;
        for (const Record& record : records) suspended_ns[{record.host, record.socket}] += record.suspended_ns;
        const auto most = std::ranges::max_element(suspended_ns, {}, [](const auto& entry) { return entry.second; });
        for (const Record& record : records) {
            if (!record.suspended_ns || std::pair{record.host, record.socket} != most->first) continue;
            stops_.push_back({unstopped(record, record.start_ns + record.time_ns / 2 + record.suspended_ns),
                              to_seconds(record.suspended_ns)});
        }
    }

    bool agree() const { return agree_; }
    const Record& first_on_host(const Record& record) const {
        return *first_.at({record.host, record.machine.boot_id});
    }
    double start_of(const Record& record) const {
        const double start = unstopped(record, record.start_ns);
        double stopped = 0;
        for (const Stop& stop : stops_) stopped += stop.over_by <= start ? stop.seconds : 0;
        return start - stopped;
    }
    double start_of(const Record& record, const Rank& rank) const {
        return start_of(record) + (to_double(rank.start_ns) - to_double(record.start_ns)) / 1e9;
    }

private:
    struct Stop {
        double over_by, seconds;  // the first lies between its record's start and the next one's
    };

    double unstopped(const Record& record, uint64_t own_ns) const {
        const Record& first = first_on_host(record);
        return (agree_ ? to_seconds(*first.start_unix_ns) - zero_ : 0) + to_seconds(own_ns - first.start_ns);
    }

    std::vector<Stop> stops_;
    bool agree_;
    double zero_ = 0;
    std::map<std::pair<std::string, std::string>, const Record*> first_;
};

// When a launch ran. It is timed on one host, the script's if it can be, as hosts' wall clocks differ a little.
struct Extent {
    const std::string* host = nullptr;
    double start = std::numeric_limits<double>::infinity(), end = -start, longest_rank = 0;
    size_t ranks = 0;
};

std::vector<Extent> extents_of_worlds(const Run& run, const Clocks& clocks) {
    std::vector<Extent> extents(run.worlds.size());
    const std::string* home = run.script_parts.empty() ? nullptr : &run.records[run.script_parts[0].record].host;
    for (const RunRank& entry : run.ranks) {
        Extent& extent = extents[entry.rank->id.world];
        const std::string& host = run.records[entry.record].host;
        if (!extent.host || (home && host == *home)) extent.host = &host;
        ++extent.ranks;
    }
    for (const RunRank& entry : run.ranks) {
        Extent& extent = extents[entry.rank->id.world];
        const Record& record = run.records[entry.record];
        extent.longest_rank = std::max(extent.longest_rank, to_seconds(entry.rank->time_ns));
        if (record.host != *extent.host) continue;
        const double start = clocks.start_of(record, *entry.rank);
        extent.start = std::min(extent.start, start);
        extent.end = std::max(extent.end, start + to_seconds(entry.rank->time_ns));
    }
    return extents;
}

void find_rounds(Run& run, const std::vector<Extent>& extents) {
    std::vector<std::tuple<double, bool, unsigned>> events;  // when, whether it is an end, and of which world
    for (unsigned world = 0; world < extents.size(); ++world) {
        const Extent& extent = extents[world];
        if (!extent.ranks) continue;
        const double edge = ragged_edge * (extent.end - extent.start);
        events.insert(events.end(), {{extent.start + edge, false, world}, {extent.end - edge, true, world}});
    }
    std::ranges::sort(events);
    run.round_of.resize(extents.size());
    size_t running = 0;
    const Extent* first = nullptr;  // of the round
    for (const auto& [time, is_end, world] : events) {
        if (is_end) {
            running -= extents[world].ranks;
            continue;
        }
        if (running == 0) {
            run.rounds.emplace_back();
            first = &extents[world];
        }
        Round& round = run.rounds.back();
        round.is_staggered |= extents[world].start - first->start > tolerable_stagger * (first->end - first->start);
        running += extents[world].ranks;
        round.ranks += extents[world].ranks;
        round.most_at_once = std::max(round.most_at_once, running);
        run.round_of[world] = run.rounds.size() - 1;
    }
    if (run.rounds.empty()) run.rounds.emplace_back();
}

// Launches that share a leader's records share its sockets' counts by their ranks' time.
void share_out_records(Run& run) {
    std::map<LeaderId, std::map<unsigned, double>> rank_time;
    for (const Record& record : run.records) {
        auto& by_world = rank_time[leader_of(record)];
        for (const RankId member : record.members) by_world[member.world] += 1;  // even if its own record is lost
        for (const Rank& rank : record.ranks) by_world[rank.id.world] += to_double(rank.time_ns) + 1;
    }
    for (unsigned world = 0; world < run.worlds.size(); ++world) run.steps.push_back({.world = world});
    std::map<LeaderId, size_t> script_steps;
    for (size_t index = 0; index < run.records.size(); ++index) {
        const LeaderId leader = leader_of(run.records[index]);
        double all = 0;
        for (const auto& [world, time] : rank_time[leader]) all += time;
        for (const auto& [world, time] : rank_time[leader]) run.steps[world].records.push_back({index, time / all});
        if (all > 0) continue;
        const auto [step, is_new] = script_steps.try_emplace(leader, run.steps.size());
        if (is_new) run.steps.emplace_back();
        run.steps[step->second].records.push_back({index, 1});
    }
    std::erase_if(run.steps, [](const Step& step) { return step.records.empty(); });
}

void time_step(const Run& run, const Clocks& clocks, const Extent& extent, Step& step) {
    if (extent.ranks && std::ranges::any_of(step.records, [](const Step::Part& part) { return part.share < 1; })) {
        step.start_s = extent.start;
        step.time_s = extent.longest_rank;
        return;
    }
    std::map<size_t, double> by_socket;
    step.start_s = std::numeric_limits<double>::infinity();
    for (const Step::Part& part : step.records) {
        const Record& record = run.records[part.record];
        if (run.overlaps[part.record] != Overlap::covered)
            by_socket[run.socket_of[part.record]] += to_seconds(record.time_ns);
        step.time_s = std::max({step.time_s, to_seconds(record.time_ns), by_socket[run.socket_of[part.record]]});
        if (!extent.host || record.host == *extent.host) step.start_s = std::min(step.start_s, clocks.start_of(record));
    }
}

// Only a script's own node is measured between its launches.
void account_for_time_between_launches(Run& run) {
    std::map<std::string, Count> by_host;
    Count longest = 0;
    for (const RunSocket& socket : run.sockets) {
        Count& time_ns = by_host[run.first_record(socket).host];
        time_ns = std::max(time_ns, socket.time_ns);
        longest = std::max(longest, time_ns);
    }
    std::set<std::string> hosts;
    for (const auto& [host, time_ns] : by_host) {
        run.unmeasured_node_s += to_seconds(longest - time_ns);
        if (time_ns < longest) hosts.insert(host);
    }
    if (hosts.empty()) return;
    run.warnings.push_back({"nodes_between_launches",
                            fmt::format("the job's sums lack {:.3g} node-seconds of {}, since only the script's node "
                                        "is measured while it holds no ranks",
                                        run.unmeasured_node_s, listed(hosts)),
                            {hosts.begin(), hosts.end()}});
}

// Without a script's node that was measured throughout, no socket's time need be the job's.
void account_for_separate_launches(Run& run) {
    std::set<std::string> hosts;
    std::map<unsigned, std::set<std::string>> hosts_of_world;
    for (const RunRank& entry : run.ranks) {
        hosts.insert(run.records[entry.record].host);
        hosts_of_world[entry.rank->id.world].insert(run.records[entry.record].host);
    }
    run.has_separate_launches =
        hosts_of_world.size() > 1 &&
        std::ranges::none_of(hosts_of_world, [&](const auto& world) { return world.second == hosts; });
    if (!run.has_separate_launches) return;
    run.warnings.push_back(
        {"separate_launches",
         "no launch had all the nodes, so the job's time and rates hold only if the launches ran at once"});
}

}  // namespace

void find_steps(Run& run) {
    const Clocks clocks(run.records);
    const std::vector<Extent> extents = extents_of_worlds(run, clocks);
    find_rounds(run, extents);
    share_out_records(run);
    for (Step& step : run.steps) time_step(run, clocks, step.world ? extents[*step.world] : Extent{}, step);
    std::ranges::stable_sort(run.steps, {}, &Step::start_s);
    const double start_s = run.steps.empty() ? 0 : run.steps.front().start_s;
    for (Step& step : run.steps) step.start_s -= start_s;
    const bool has_one_axis = clocks.agree() && run.has_script;
    for (const Record& record : run.records) {
        const double zero = has_one_axis ? start_s : clocks.start_of(clocks.first_on_host(record));
        run.offsets_ns.push_back(std::llround(std::max(clocks.start_of(record) - zero, 0.0) * 1e9));
    }

    if (has_one_axis) {
        account_for_time_between_launches(run);
    } else {
        account_for_separate_launches(run);
    }
}

}  // namespace jobmeter::merge
