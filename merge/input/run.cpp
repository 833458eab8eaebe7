#include "merge/input/run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <set>

#include "common/os/error.hpp"
#include "common/os/text.hpp"
#include "merge/base/wording.hpp"
#include "merge/input/further_counters.hpp"
#include "merge/input/launches.hpp"
#include "merge/input/progress.hpp"
#include "merge/input/script.hpp"
#include "merge/input/spawns.hpp"
#include "merge/input/steps.hpp"

namespace jobmeter::merge {
namespace {

constexpr std::string_view notes_of_lost_work[] = {"unwrapped_launch", "markers_outlived_rank", "spawned_by_no_rank"};
constexpr const char* look_again =
    "look again in a moment, and if it stays so, check that every node has jobmeter and shares the folder";
constexpr std::string_view inner_form = "`mpirun ... jobmeter exec -o DIR -- ./app`";

void number_worlds(Run& run, bool has_real_ranks) {
    // Ids are mostly numbers that rise with time, so the shorter comes first.
    const auto key = [](const World& world) { return std::pair{world.id.size(), world.id}; };
    std::map<std::pair<size_t, std::string>, World> worlds;
    for (const Record& record : run.records) {
        for (const World& world : record.worlds) {
            if (has_real_ranks && *world.provisional) continue;
            World& known = worlds.try_emplace(key(world), world).first->second;
            known.size = std::max(known.size, world.size);
            if (known.command.empty()) known.command = world.command;
        }
    }
    std::map<std::string, unsigned> numbers;
    for (const auto& [order, world] : worlds) {
        numbers[world.id] = run.worlds.size();
        run.worlds.push_back(world);
    }
    for (Record& record : run.records) {
        for (Rank& rank : record.ranks) rank.id.world = numbers.at(record.worlds[rank.id.world].id);
        for (RankId& member : record.members) member.world = numbers.at(record.worlds[member.world].id);
    }
}

void list_ranks(Run& run) {
    for (size_t i = 0; i < run.records.size(); ++i) {
        for (const Rank& rank : run.records[i].ranks) run.ranks.push_back({&rank, i});
    }
    const auto by_id = [](const RunRank& entry) { return entry.rank->id; };
    std::ranges::stable_sort(run.ranks, {}, by_id);
    for (const RunSocket& socket : run.sockets) {
        for (const RankId member : socket.members) {
            const auto entry = std::ranges::lower_bound(run.ranks, member, {}, by_id);
            if (entry == run.ranks.end() || entry->rank->id != member) continue;
            entry->sockets.push_back(run.first_record(socket).socket);
        }
    }
}

uint64_t end_of(const Record& record) { return record.start_ns + record.time_ns + record.suspended_ns; }

// The longest records count, and those that overlap them do not.
void settle_overlaps(Run& run, RunSocket& socket) {
    std::vector<size_t> order = socket.records, counting;
    std::ranges::stable_sort(order, std::greater{}, [&](size_t i) { return run.records[i].time_ns; });
    for (const size_t i : order) {
        const Record& record = run.records[i];
        for (const size_t longer : counting) {
            const Record& other = run.records[longer];
            if (other.machine.boot_id != record.machine.boot_id) continue;
            if (record.start_ns >= end_of(other) || other.start_ns >= end_of(record)) continue;
            const bool inside = other.start_ns <= record.start_ns && end_of(record) <= end_of(other);
            run.overlaps[i] = inside ? Overlap::covered : Overlap::partial;
            run.overlaps[longer] = Overlap::covers_another;
        }
        if (run.overlaps[i] == Overlap::none) counting.push_back(i);
    }
    std::ranges::sort(order, {}, [&](size_t i) { return run.records[i].start_ns; });
    std::map<std::string, uint64_t> reached;  // on each boot's clock
    for (const size_t i : order) {
        const Record& record = run.records[i];
        uint64_t& until = reached[record.machine.boot_id];
        socket.pauses += i != order.front() && (record.start_ns > until || until == 0);
        const uint64_t from = std::max(until, record.start_ns);
        until = std::max(until, end_of(record));
        socket.time_ns += until - from - std::min(until - from, record.suspended_ns);
    }
}

void list_sockets(Run& run) {
    for (size_t i = 0; i < run.records.size(); ++i) {
        const Record& record = run.records[i];
        if (i == 0 || record.host != run.records[i - 1].host || record.socket != run.records[i - 1].socket) {
            run.sockets.emplace_back();
        }
        RunSocket& socket = run.sockets.back();
        socket.records.push_back(i);
        socket.members.insert(socket.members.end(), record.members.begin(), record.members.end());
        run.socket_of.push_back(run.sockets.size() - 1);
    }
    run.overlaps.assign(run.records.size(), Overlap::none);
    Concerned overlapping;
    for (RunSocket& socket : run.sockets) {
        std::ranges::sort(socket.members);
        socket.members.erase(std::unique(socket.members.begin(), socket.members.end()), socket.members.end());
        settle_overlaps(run, socket);
        for (const size_t i : socket.records) {
            if (run.overlaps[i] != Overlap::none) overlapping.add(run.records[i].host, run.records[i].socket);
        }
    }
    if (!overlapping) return;
    run.warnings.push_back(
        {"overlapping_records",
         fmt::format("two agents measured the same socket at once, and only the longer one's counters count: {}",
                     overlapping.names()),
         overlapping.hosts()});
}

void account_for_sockets(Run& run, const std::vector<AgentId>& unusable) {
    std::set<AgentId> present{unusable.begin(), unusable.end()};
    std::set<LeaderId> leaders;
    for (const Record& record : run.records) {
        present.insert({record.host, record.socket, record.id});
        leaders.insert(leader_of(record));
    }
    Concerned lost, absent;
    for (const Record& record : run.records) {
        for (const unsigned socket : record.machine.measured_sockets) {
            if (!present.contains({record.host, socket, record.id})) absent.add(record.host, socket);
        }
    }
    if (absent) run.warnings.push_back({"missing_record", "there is no record of " + absent.names(), absent.hosts()});
    lost = absent;
    for (const AgentId& agent : unusable) lost.add(agent.host, agent.socket);
    if (!lost) return;
    run.lost_sockets =
        std::make_unique<Absent>(Absent{"there is no usable record of " + lost.names(),
                                        "restore it from a copy and merge again, or run the job again", lost.hosts()});
    // The worlds' sizes tell whether ranks were lost with it, unless a size or a whole world is unknown.
    const auto unknown_leader = [&](const AgentId& agent) { return !leaders.contains({agent.host, agent.leader}); };
    if (std::ranges::any_of(unusable, unknown_leader) ||
        std::ranges::any_of(run.worlds, [](const World& world) { return !world.size; })) {
        run.lost_ranks = std::make_unique<Absent>(*run.lost_sockets);
    }
}

void lose_ranks(Run& run, const std::string& kind, const Absent& absent) {
    run.warnings.push_back({kind, fmt::format("{}; {}", absent.reason, absent.remedy)});
    if (!run.lost_sockets) run.lost_sockets = std::make_unique<Absent>(absent);
    if (!run.lost_ranks) run.lost_ranks = std::make_unique<Absent>(*run.lost_sockets);
}

void account_for_ranks(Run& run) {
    std::vector<unsigned> sizes;
    sizes.reserve(run.worlds.size());
    for (const World& world : run.worlds) sizes.push_back(world.size.value_or(1));
    for (const RunSocket& socket : run.sockets) {
        for (const RankId member : socket.members) sizes[member.world] = std::max(sizes[member.world], member.rank + 1);
    }
    std::vector<std::string> spans;
    Count missing = 0;
    std::vector<std::string> ambiguous;
    auto entry = run.ranks.begin();
    for (unsigned world = 0; world < sizes.size(); ++world) {
        const auto end =
            std::find_if(entry, run.ranks.end(), [&](const RunRank& at) { return at.rank->id.world != world; });
        // It may be a launch that lacks ranks, or some ranks that ran a second program.
        if (run.worlds[world].is_repeat && static_cast<size_t>(end - entry) < sizes[world]) {
            for (; entry != end; ++entry) ambiguous.push_back(fmt::to_string(entry->rank->id.rank));
            continue;
        }
        unsigned next = 0;
        const auto skip_to = [&](unsigned rank) {
            if (rank > next) {
                missing += rank - next;
                spans.push_back(rank - next == 1 ? fmt::to_string(next) : fmt::format("{}-{}", next, rank - 1));
                if (sizes.size() > 1) spans.back() += fmt::format(" of world {}", world);
            }
            next = rank + 1;
        };
        for (; entry != end; ++entry) skip_to(entry->rank->id.rank);
        skip_to(sizes[world]);
    }
    if (!ambiguous.empty()) {
        run.complete = false;
        run.warnings.push_back(
            {"ambiguous_ranks",
             fmt::format(
                 "rank{} {} appeared again without the rest of the launch, and each appearance counts as a rank; "
                 "start each rank through jobmeter once, and give each job a folder of its own",
                 ambiguous.size() == 1 ? "" : "s", listed(ambiguous, 12))});
    }
    if (!missing && !run.ranks.empty()) return;
    if (run.running && !run.lost_sockets) {
        return lose_ranks(
            run, "ranks_not_saved_yet",
            {missing ? fmt::format("there is no record yet of rank{} {}", missing == 1 ? "" : "s", listed(spans, 12))
                     : "there is no record yet of any rank",
             look_again});
    }
    lose_ranks(
        run, "missing_ranks",
        {missing ? fmt::format("there is no record of rank{} {}", missing == 1 ? "" : "s", listed(spans, 12))
                 : "there is no record of any rank",
         run.lost_sockets
             ? run.lost_sockets->remedy
             : "start every rank through jobmeter, at the same path on every node, with a folder that all nodes share "
               "or with "
               "`jobmeter run --no-shared-fs`, or copy the nodes' folders together and run `jobmeter merge A B`"});
}

void account_for_notes(Run& run, bool has_real_ranks) {
    std::set<std::string> bypassed, without_ranks;
    bool has_removed = run.job.records_removed;
    for (const Record& record : run.records) {
        for (const Note& note : record.notes) {
            if (note.kind == "launcher_bypassed") bypassed.insert(note.name);
            if (note.kind == "launch_without_ranks") without_ranks.insert(note.name);
            run.lacks_scripts_work |= note.kind == "script_worked_during_launch";
            has_removed |= note.kind == "records_removed";
            run.uneven |= note.kind == "suspension_in_doubt";
            if (std::ranges::count(notes_of_lost_work, note.kind)) run.complete = false;
            if (note.kind == "tables_unreadable") {
                run.complete = false;
                run.uneven = true;
            }
        }
    }
    if (has_removed) {
        lose_ranks(run, "records_removed",
                   {"the job removed the run's folder, with the records of launches on other nodes",
                    "give -o a folder outside the one that the job cleans"});
    }
    if (!without_ranks.empty() && run.running) {
        lose_ranks(run, "ranks_not_saved_yet",
                   {fmt::format("there is no record yet of the ranks of {}", listed(without_ranks)), look_again});
    } else if (!without_ranks.empty()) {
        lose_ranks(run, "launch_without_ranks",
                   {fmt::format("the command ran {}, and no rank of it was measured", listed(without_ranks)),
                    "if the launch did not fail, see that its nodes have jobmeter at the same path, and share the "
                    "run's folder"});
    }
    if (bypassed.empty()) return;
    const std::string cause = fmt::format("the command started {} out of jobmeter's sight", listed(bypassed));
    const std::string remedy = fmt::format("put jobmeter after the launcher, as in {}", inner_form);
    if (!has_real_ranks) {
        lose_ranks(run, "launcher_bypassed", {"no rank was measured, as " + cause, remedy});
    } else if (std::ranges::any_of(run.ranks, [](const RunRank& entry) { return entry.rank->core.empty(); })) {
        run.warnings.push_back(
            {"launcher_bypassed",
             fmt::format("{}, so ranks that joined only at their first marker have no core counters; {}", cause,
                         remedy)});
    }
}

void account_for_time(Run& run) {
    Count longest = 0;
    for (const RunSocket& socket : run.sockets) longest = std::max(longest, socket.time_ns);
    Concerned cut_short;
    for (size_t i = 0; i < run.records.size(); ++i) {
        const Record& record = run.records[i];
        if (record.finished && std::ranges::all_of(record.ranks, &Rank::ended)) continue;
        cut_short.add(record.host, record.socket);
        if (run.sockets[run.socket_of[i]].time_ns * 10 < longest * 9) run.uneven = true;
    }
    if (!cut_short) return;
    run.complete = false;
    const bool script_ended_first = run.has_script && run.job.exit_status == 0;
    run.warnings.push_back(
        {"cut_short",
         fmt::format("measuring ended before the job did, so the figures go up to the last save of {}{}",
                     cut_short.names(),
                     script_ended_first     ? "; if the script left a launch in the background, let it 'wait' for that"
                     : run.may_be_suspended ? "; or else the job is suspended, which this file system does not show"
                                            : ""),
         cut_short.hosts()});
}

}  // namespace

std::optional<int> exit_status_of(std::span<const RunRank> ranks) {
    // A launcher ends the other ranks with SIGTERM, and so may hide the status of the one that failed.
    const auto weight = [](const RunRank& entry) {
        const std::optional<int> status = entry.rank->exit_status;
        return !status ? 1 : status == 0 ? 0 : status == 128 + SIGTERM ? 2 : status == 128 + SIGKILL ? 3 : 4;
    };
    return ranks.empty() ? std::nullopt : std::ranges::max_element(ranks, {}, weight)->rank->exit_status;
}

Run take_stock(Found found) {
    Run run{.job = std::move(found.job), .records = std::move(found.records), .warnings = std::move(found.warnings)};
    run.running = found.progress.has_value();
    if (run.running) run.progress = std::move(*found.progress);
    run.may_be_suspended = found.may_be_suspended;
    const bool has_real_ranks = set_script_apart(run);
    tell_launches_apart(run.records, found.device_records);
    number_worlds(run, has_real_ranks);
    run.quantities = find_further_counters(run.records);
    list_sockets(run);
    list_ranks(run);
    list_devices(run, std::move(found.device_records), found.unusable_devices);
    account_for_sockets(run, found.unusable);
    account_for_ranks(run);
    account_for_spawns(run);
    account_for_notes(run, has_real_ranks);
    find_steps(run);
    run.running ? account_for_progress(run) : account_for_time(run);
    if (found.damage || run.lost_sockets) run.complete = false;
    const std::optional<int> status = exit_status_of(run.ranks);
    const bool is_of_all = (status != 0 || !run.lost_ranks) && (!run.has_script || run.complete);
    if (!run.running && !run.job.exit_status && is_of_all) run.job.exit_status = status;
    return run;
}

}  // namespace jobmeter::merge
