// Warnings about what the figures cover. Those about lost records come from taking stock of the run.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "common/record/region_options.hpp"
#include "merge/base/wording.hpp"
#include "merge/model/functions.hpp"
#include "merge/model/model.hpp"
#include "merge/model/requests.hpp"

namespace jobmeter::merge {
namespace {

constexpr size_t most_notes_of_a_kind = 100;
constexpr std::string_view notes_dealt_with_elsewhere[] = {
    "launcher_bypassed", "spawned_ranks", "records_removed", "launch_without_ranks",
    "launcher_spawned",  "was_spawned",   "can_spawn",       "spawns_watched"};

std::string note_message(const std::string& kind, const std::string& name, Count count) {
    if (kind == "region_left_open") {
        return fmt::format("region \"{}\" was left open by {}, and counts until the end", name,
                           counted(count, "thread"));
    }
    if (kind == "end_without_begin") {
        return fmt::format("region \"{}\" was ended but never begun, in {}", name, counted(count, "call"));
    }
    if (kind == "range_crossed_threads") {
        return fmt::format(
            "one thread starts the NVTX range \"{}\" and another ends it, so its region ends late and lacks its later "
            "calls; mark the work with a push and a pop on the thread that does it",
            name);
    }
    if (kind == "null_name") return fmt::format("markers ignored a null name in {}", counted(count, "call"));
    if (kind == "limit_reached" && name == "threads") {
        return fmt::format("the markers' limit on threads was reached, and {} ignored", counted(count, "thread"));
    }
    if (kind == "limit_reached") {
        return fmt::format("the markers' limit on {} was reached, and {} went to the region (overflow)", name,
                           counted(count, "call"));
    }
    if (kind == "tables_unreadable") {
        return fmt::format("the regions of {} {} are lost: {}", count, count == 1 ? "process" : "processes", name);
    }
    if (kind == "samples_lost") {
        return fmt::format("the profiler fell behind and lost {}, whose time is in no function; leave it some CPU time",
                           counted(count, "sample"));
    }
    if (kind == "samples_unplaced") {
        return fmt::format(
            "the time of about {} is in no function, as threads were short-lived or their region could not be told; "
            "keep threads in a pool, and mark less often than 300,000 times a second in each, with the libjobmeter of "
            "this release",
            counted(count, "sample"));
    }
    if (kind == "left_sampled_cpus") {
        return fmt::format("{} moved to CPUs on which there were no descriptors left to sample; raise ulimit -Hn",
                           counted(count, "rank"));
    }
    if (kind == "profiler_lost")
        return "the profiler ended or hung while the job ran, so the later time is in no function; run the job again";
    if (kind == "node_agent_passed_over") {
        return fmt::format(
            "the node's own privileged agent was passed over: {}; install the agent of this release there", name);
    }
    if (kind == "unwrapped_launch") {
        return fmt::format(
            "the script started {} without jobmeter's wrapper, and any ranks of that launch are not in "
            "this report; put 'jobmeter exec --' before its program",
            name);
    }
    if (kind == "remote_command")
        return fmt::format("the script ran {}, and the ranks or jobs that this started are not in this report", name);
    if (kind == "script_worked_during_launch") {
        return "the script did other work while a launch ran; the sockets' figures include that work, and CPU time and "
               "core counts lack it";
    }
    if (kind == "suspension_in_doubt") {
        return "jobmeter was stopped while the ranks slept, and cannot tell whether they were stopped too; that time "
               "is "
               "left out as suspended, so the figures are estimates";
    }
    if (kind == "settings_not_restored") {
        return "a hardware setting may have been left changed; run 'jobmeter restore' on the job's nodes, as root or, "
               "where msr-safe was used, as the job's user";
    }
    if (kind == "script_regions_dropped") {
        return "the script's own regions are left out where a program with markers ran while it launched ranks; "
               "end that program before the launch, or start it with the launcher too";
    }
    if (kind == "spawned_by_no_rank") {
        return "the program that spawned ranks had no launcher, so what it did while they ran is in no rank or region; "
               "start it with 'mpirun -np 1'";
    }
    if (kind.ends_with("outlived_rank")) {
        return fmt::format(
            "{} ran on after the rank or script that started it, so its later work{} not in this "
            "report; let the script 'wait' for it",
            name, kind == "outlived_rank" ? " is" : " and regions are");
    }
    return fmt::format("{}: {} ({})", kind, name, count);
}

void warn_of_notes(const Run& run, std::vector<Warning>& warnings) {
    struct Noted {
        Figure count;
        std::set<std::string> hosts;
    };
    std::map<std::string, std::map<std::string, Noted>> kinds;
    for (const Record& record : run.records) {
        for (const Note& note : record.notes) {
            if (std::ranges::count(notes_dealt_with_elsewhere, note.kind) || note.kind.ends_with("_option")) continue;
            Noted& noted = kinds[note.kind][note.name];
            noted.count += Figure::whole(note.count);
            noted.hosts.insert(record.host);
        }
    }
    for (const auto& [kind, names] : kinds) {
        size_t shown = 0;
        for (const auto& [name, noted] : names) {
            if (shown++ == most_notes_of_a_kind) {
                warnings.push_back({kind, fmt::format("{} more like these", names.size() - most_notes_of_a_kind)});
                break;
            }
            warnings.push_back(
                {kind, note_message(kind, name, noted.count.count()), {noted.hosts.begin(), noted.hosts.end()}});
        }
    }
}

bool has_region_of(const Run& run, const RunRank& entry, const RegionOption& option) {
    if (option.region_kind == "function") return !function_rows(run.records[entry.record], *entry.rank).empty();
    const std::vector<Count> unpacked = entry.rank->rows.unpack();
    return std::ranges::any_of(region_rows(unpacked), [&](const RegionRow& row) {
        return kind_of(run.records[entry.record].regions[row.region]) == option.region_kind;
    });
}

void warn_of_idle_option(const Run& run, const RegionOption& option, std::vector<Warning>& warnings) {
    std::set<std::string> causes;
    for (const Record& record : run.records) {
        for (const Note& note : record.notes) {
            if (note.kind == option.note_kind()) causes.insert(note.name);
        }
    }
    if (causes.empty()) return;
    const size_t without = std::ranges::count_if(run.ranks, [&](const RunRank& entry) {
        return !(run.has_script && entry.rank->provisional) && !has_region_of(run, entry, option);
    });
    causes.erase("");
    if (causes.empty() && (without == 0 || (!option.is_in_every_rank && without < run.ranks.size()))) return;
    const char* if_hidden = option.is_preloaded ? "; or a container or `env -i` has dropped LD_PRELOAD or hidden "
                                                  "jobmeter's libraries; let a container see both"
                                                : "";
    const std::string cause =
        causes.empty() ? fmt::format("the program {}{}", option.if_idle, if_hidden) : listed(causes, 3);
    const std::string where =
        without ? fmt::format("{} of {}", without, counted(run.ranks.size(), "rank")) : "some ranks";
    warnings.push_back({fmt::format("no_{}_regions", option.name),
                        fmt::format("--{} gave no regions in {}: {}", option.name, where, cause)});
}

void warn_of_stalls(const Run& run, std::vector<Warning>& warnings) {
    for (const Quantity quantity : run.quantities.counters) {
        std::map<std::string, std::pair<Concerned, double>> reasons;
        for (const Record& record : run.records) {
            const Counter* counter = record.counter(counter_name(run.quantities, quantity));
            if (!counter || !counter->gap_ns) continue;
            auto& [sockets, worst] = reasons[counter->stall.reason];
            sockets.add(record.host, record.socket);
            worst = std::max(worst, to_double(counter->gap_ns) / to_double(std::max(record.time_ns, counter->gap_ns)));
        }
        for (const auto& [reason, found] : reasons) {
            warnings.push_back(
                {"counter_gap",
                 fmt::format("{} was not counted for up to {:.3g}% of the time on {}: {}",
                             counter_name(run.quantities, quantity), 100 * found.second, found.first.names(), reason),
                 found.first.hosts()});
        }
    }
}

void warn_of_coverage(const Run& run, std::vector<Warning>& warnings) {
    Concerned unfilled;
    std::map<std::string, std::set<unsigned>> measured;
    for (const Record& record : run.records) {
        if (record.machine.job_cpus < record.machine.cpus) unfilled.add(record.host, record.socket);
        measured[record.host].insert(record.machine.measured_sockets.begin(), record.machine.measured_sockets.end());
    }
    if (unfilled) {
        warnings.push_back({"socket_shared",
                            fmt::format("the job had only some CPUs of {}; energy, traffic and uncore figures cover "
                                        "the whole socket, with whatever else ran there",
                                        unfilled.names()),
                            unfilled.hosts()});
    }
    std::set<std::string> hosts;
    for (const Record& record : run.records) {
        if (measured[record.host].size() < record.machine.sockets) hosts.insert(record.host);
    }
    if (hosts.empty()) return;
    warnings.push_back({"sockets_unmeasured",
                        fmt::format("sockets outside the job's cpuset were not measured on {}, so the figures are not "
                                    "the whole node's",
                                    listed(hosts)),
                        {hosts.begin(), hosts.end()}});
}

// Ranks may move between sockets, so this compares whole nodes.
void warn_of_other_work(const Run& run, std::vector<Warning>& warnings) {
    struct Load {
        double busy_s = 0, own_s = 0, time_s = 0, ranks = 0;
        bool known = true;
    };
    std::map<LeaderId, Load> leaders;
    for (size_t i = 0; i < run.records.size(); ++i) {
        const Record& record = run.records[i];
        Load& load = leaders[leader_of(record)];
        load.known = load.known && record.busy_ns && record.finished && run.overlaps[i] == Overlap::none;
        // The kernel counts in ticks, and an older agent went on counting while it waited for absent ranks.
        const double capacity_s = record.machine.cpus * to_seconds(record.time_ns);
        load.busy_s += std::min(to_seconds(record.busy_ns.value_or(0)), capacity_s);
        load.own_s += to_seconds(record.agent_cpu_ns);
        load.time_s = std::max(load.time_s, to_seconds(record.time_ns));
        for (const Rank& rank : record.ranks) {
            load.known = load.known && rank.cpu_ns;
            load.own_s += to_seconds(rank.cpu_ns.value_or(0) + rank.cpu_age_ns);
            ++load.ranks;
        }
    }
    for (const auto& [record, rank] : run.script_parts) {
        Load& load = leaders[leader_of(run.records[record])];
        load.known = load.known && rank.cpu_ns;
        load.own_s += to_seconds(rank.cpu_ns.value_or(0) + rank.cpu_age_ns);
    }
    std::set<std::string> hosts;
    double most_cpus = 0;
    for (const auto& [leader, load] : leaders) {
        // The launcher's start-up and its daemons, and the kernel's work on the ranks' behalf.
        const double slack_s = 1 + 0.05 * load.ranks + 0.25 * load.time_s + 0.05 * load.own_s;
        if (!load.known || load.time_s == 0 || load.busy_s - load.own_s <= slack_s) continue;
        if (run.lost_ranks && std::ranges::binary_search(run.lost_ranks->hosts, leader.first)) continue;
        hosts.insert(leader.first);
        most_cpus = std::max(most_cpus, (load.busy_s - load.own_s) / load.time_s);
    }
    if (hosts.empty()) return;
    warnings.push_back(
        {"other_work",
         fmt::format("other work kept up to {:.1f} CPUs busy on the sockets of {}; the sockets' figures include it",
                     most_cpus, listed(hosts)),
         {hosts.begin(), hosts.end()}});
}

void warn_of_missed_requests(const Control& control, const std::vector<Request>& requests,
                             std::vector<Warning>& warnings) {
    constexpr double tolerance = 0.02;
    Concerned astray;
    double farthest = 0;
    std::string example;
    for (const auto& [record, low, high, achieved, set_low, set_high] : requests) {
        if (!achieved.exists()) continue;
        // Where nothing measured it, the limits in force tell where it may have run.
        const double least = achieved.known() ? achieved.value() : set_low,
                     most = achieved.known() ? achieved.value() : set_high;
        const double distance = std::max(control.is_ceiling ? 0 : 1 - least / low, most / high - 1);
        if (!(distance > tolerance)) continue;
        astray.add(record->host, record->socket);
        if (distance <= farthest) continue;
        farthest = distance;
        example = fmt::format("{} {} where {} was asked for", achieved.known() ? "at" : "under limits of",
                              range_text(control, least, most), request_text(control, low, high));
    }
    if (!astray) return;
    warnings.push_back({control.missed_warning,
                        fmt::format("the {} of {} ran {}{}; {}", control.subject, astray.names(),
                                    astray.sockets.size() > 1 ? "outside the request, the farthest " : "", example,
                                    control.why_missed),
                        astray.hosts()});
}

}  // namespace

std::vector<Warning> all_warnings(const Model& model) {
    const Run& run = model.run;
    std::vector<Warning> warnings = run.warnings;
    warn_of_notes(run, warnings);
    for (const RegionOption& option : region_options) warn_of_idle_option(run, option, warnings);
    warn_of_stalls(run, warnings);
    for (const Control& control : controls) warn_of_missed_requests(control, requests_of(control, model), warnings);
    warn_of_coverage(run, warnings);
    warn_of_other_work(run, warnings);
    return warnings;
}

}  // namespace jobmeter::merge
