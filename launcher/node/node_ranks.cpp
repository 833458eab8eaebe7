#include "launcher/node/node_ranks.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jobmeter {
namespace {

constexpr Nanoseconds end_check_interval = 10 * millisecond, thorough_check_interval = second;
constexpr Nanoseconds spawn_look_interval = 100 * millisecond;
constexpr Nanoseconds shortest_survey_interval = 20 * millisecond, longest_survey_interval = 30 * second;

constexpr const char* out_of_reach =
    "their markers could not reach jobmeter; let the container share the node's network or its /dev/shm";

std::vector<Fd> group_leaders(const CorePlan& plan, std::vector<Fd> counters) {
    std::vector<Fd> leaders;
    size_t at = 0;
    for (const size_t size : plan.group_sizes()) {
        if (at < counters.size()) leaders.push_back(std::move(counters[at]));
        at += size;
    }
    return leaders;
}

}  // namespace

void NodeRanks::start(Arrival arrival) {
    if (ranks_.empty()) agents_.resume();
    last_stderr_.reset();
    const Identity& identity = arrival.identity;
    if (identity.world.provisional && !script_) script_.emplace(kernel_, identity, arrival.pid, arrival.token);
    // Open MPI's hook wraps spawned ranks too.
    if (!identity.world.provisional && !(arrival.has_hook && identity.world.launcher == "openmpi"))
        spawns_.add_measured(identity, arrival.pid);
    message::RankStarted started{.slot = slots_used_++,
                                 .world = identity.world,
                                 .rank = identity.rank,
                                 .at = clock_ns(),
                                 .cpus = arrival.cpus.empty() ? kernel_.affinity(arrival.pid) : arrival.cpus};
    // Another launch with the same id. The merge finds the parts that belong together.
    if (const int times = ++times_started_[identity.label()]; times > 1) started.world.id += fmt::format("~{}", times);
    const size_t home = agents_.home_for(started.cpus, identity.rank);
    for (size_t agent = 0; agent < agents_.size(); ++agent) {
        started.at_home = agent == home;
        started.plan = started.at_home ? arrival.plan : CorePlan{};
        agents_.tell(agent, started, started.at_home ? numbers_of(arrival.core_counters) : std::vector<int>{});
    }
    if (ranks_.empty()) first_start_ = started.at;
    next_survey_ = started.at + shortest_survey_interval;
    arrival.core_counters = group_leaders(arrival.plan, std::move(arrival.core_counters));
    ProcessWatch watch(kernel_, arrival.pid, std::move(arrival.pidfd));
    ranks_.push_back(
        {started.slot, home, std::move(arrival), std::move(watch), {started.slot, started.cpus}, {}, started.at});
}

void NodeRanks::retire_script(pid_t first_rank) {
    if (ranks_.empty() || !ranks_.front().arrival.identity.world.provisional) return;
    const Rank& script = ranks_.front();
    for (const Fd& group : script.arrival.core_counters) kernel_.enable_group(group.get(), false);
    agents_.tell_all(message::Restart{});
    if (script.has_marked) agents_.tell(0, message::Note{"script_regions_dropped", ""});
    note(script_->ranks_came(first_rank));
    ranks_.clear();
}

void NodeRanks::note(const std::vector<message::Note>& notes) {
    for (const message::Note& one : notes) agents_.tell(0, one);
}

void NodeRanks::note_spawned_ranks() {
    if (spawns_.saw_unmeasured_ranks()) note({{"spawned_ranks", ""}});
}

std::string NodeRanks::token_of_ancestor(pid_t pid) const {
    if (pid <= 0) return "";
    std::vector<pid_t> line = ancestors_of(kernel_, pid);
    line.insert(line.begin(), pid);
    for (const pid_t ancestor : line) {
        for (const Rank& rank : ranks_) {
            if (rank.watch.pid() == ancestor) return rank.arrival.token;
        }
        if (script_ && script_->pid() == ancestor) return script_->token();
    }
    return "";
}

std::optional<Identity> NodeRanks::adopt(const std::string& token, pid_t pid) {
    auto identity = script_ && token == script_->token() ? script_->rank_of(pid) : std::nullopt;
    if (!identity) return std::nullopt;
    for (const Rank& rank : ranks_) {
        if (rank.arrival.token == identity->label()) return identity;
    }
    retire_script(pid);
    const bool is_first = ranks_.empty();
    start(
        {.identity = *identity,
         .pid = pid,
         .token = identity->label(),
         .plan = CorePlan::without_counters("the ranks were started without jobmeter's wrapper",
                                            "in the script, put 'jobmeter exec --' before the program", Cause::lost)});
    if (is_first) agents_.tell(0, message::Note{"launcher_bypassed", identity->world.launcher});
    return identity;
}

NodeRanks::Rank* NodeRanks::with_token(const std::string& token) {
    const auto found =
        std::find_if(ranks_.begin(), ranks_.end(), [&](const Rank& rank) { return rank.arrival.token == token; });
    return found == ranks_.end() ? nullptr : &*found;
}

std::vector<int> NodeRanks::admit_process(const std::string& token, ProcessWatch process, const Fd& tables) {
    Rank* rank = with_token(token);
    if (!rank && script_ && token == script_->token()) agents_.tell(0, message::Note{"script_regions_dropped", ""});
    if (!rank) return {};
    // One that has just ended may not have been noticed yet, and one with this pid has exec'd another program.
    rank->processes.remove_if([&](const Process& other) {
        const bool is_over = (other.watch.pid() == process.pid() && process.pid() > 0) || other.watch.has_ended(true);
        if (is_over) agents_.tell_all(message::ProcessEnded{rank->slot, other.number, clock_ns()});
        return is_over;
    });
    // The counters cover the whole rank, so two processes that read them would count the same work twice.
    const bool reads_core = std::ranges::none_of(rank->processes, &Process::reads_core);
    rank->processes.push_back({std::move(process), ++processes_admitted_, reads_core});
    rank->has_marked = true;
    std::vector<int> fds{tables.get()};
    agents_.tell_all(message::ProcessStarted{rank->slot, processes_admitted_}, fds);
    next_survey_ = std::min(next_survey_, clock_ns() + shortest_survey_interval);  // a script may have bound it
    if (reads_core) {
        for (const Fd& group : rank->arrival.core_counters) fds.push_back(group.get());
    }
    return fds;
}

void NodeRanks::watch(std::vector<pollfd>& watched) const {
    for (const Rank& rank : ranks_) {
        watched.push_back({rank.watch.fd(), POLLIN, 0});
        for (const Process& process : rank.processes) watched.push_back({process.watch.fd(), POLLIN, 0});
    }
}

Nanoseconds NodeRanks::next_update() const {
    if (ranks_.empty()) return clock_ns() + longest_survey_interval;
    const Nanoseconds next = spawns_.has_work() ? std::min(next_survey_, next_spawn_look_) : next_survey_;
    return ranks_.front().watch.fd() < 0 ? std::min(next, clock_ns() + end_check_interval) : next;
}

void NodeRanks::update(const std::set<int>& readable) {
    const Nanoseconds now = clock_ns();
    const bool thorough = now >= next_thorough_check_;
    if (thorough) next_thorough_check_ = now + thorough_check_interval;
    const auto has_ended = [&](const ProcessWatch& watch) {
        return watch.fd() < 0 ? watch.has_ended(thorough) : readable.contains(watch.fd());
    };
    for (auto rank = ranks_.begin(); rank != ranks_.end();) {
        if (has_ended(rank->watch)) {
            const int exit_status = rank->watch.exit_status();
            survey(*rank, true);
            if (rank->has_marker_library && !rank->has_marked) note({{"tables_unreadable", out_of_reach}});
            if (ranks_.size() == 1) spawns_.look();
            agents_.tell_all(message::RankEnded{rank->slot, now, exit_status});
            // Only the last one's: the launcher learns that a rank has ended when its output closes.
            if (ranks_.size() == 1) last_stderr_ = std::move(rank->arrival.stderr_copy);
            rank = ranks_.erase(rank);
            continue;
        }
        rank->processes.remove_if([&](const Process& process) {
            const bool is_over = has_ended(process.watch);
            if (is_over) agents_.tell_all(message::ProcessEnded{rank->slot, process.number, now});
            return is_over;
        });
        ++rank;
    }
    if (now >= next_spawn_look_) {
        spawns_.look();
        next_spawn_look_ = now + spawn_look_interval;
    }
    if (!ranks_.empty() && now >= next_survey_) survey_all();
}

void NodeRanks::survey_all() {
    const Nanoseconds cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    CpuSet taken;
    bool any_moved = false;
    // The CPU times go together, since waking an agent costs more than telling it of a rank.
    std::vector<message::RanksSeen> times(agents_.size());
    for (Rank& rank : ranks_) {
        any_moved |= survey(rank, false);
        look_for_lost_markers(rank);
        times[rank.home].ranks.push_back({rank.slot, {}, rank.seen.cpu_time, rank.seen.cpu_time_at});
        if (times[rank.home].ranks.size() == message::RanksSeen::most)
            agents_.tell(rank.home, std::exchange(times[rank.home], {}));
        taken.insert(rank.seen.cpus.begin(), rank.seen.cpus.end());
    }
    for (size_t agent = 0; agent < times.size(); ++agent) {
        if (!times[agent].ranks.empty()) agents_.tell(agent, times[agent]);
    }
    agents_.keep_clear_of(taken);
    // Often enough for CPU times within 2%, unless that takes more than a five-hundredth of a core.
    const Nanoseconds cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before, now = clock_ns();
    const Nanoseconds usual = std::max((now - first_start_) / 50, std::min(500 * cost, now - first_start_));
    // A new binding is looked at again soon: it may be that of a library which visits each CPU for a moment.
    const Nanoseconds wanted = any_moved ? std::min(usual, 50 * cost) : usual;
    next_survey_ = now + std::clamp(wanted, shortest_survey_interval, longest_survey_interval);
}

// Returns whether the rank has moved: it may bind itself after its start, as under numactl or an OpenMP runtime.
bool NodeRanks::survey(Rank& rank, bool has_ended) {
    const bool is_script = rank.arrival.identity.world.provisional;
    const bool needs_family = !has_ended && (is_script || !rank.arrival.cpu_clock);
    const std::vector<pid_t> descendants =
        needs_family ? descendants_of(kernel_, rank.watch.pid()) : std::vector<pid_t>{};
    read_cpu_time(rank, descendants, has_ended);
    if (is_script) note(has_ended ? script_->ended() : script_->look_for_launchers(descendants));

    CpuSet cpus;
    if (!has_ended && !rank.has_marked) cpus = cpus_of(kernel_, rank.watch.pid());
    for (const Process& process : rank.processes) {
        if (!has_ended) cpus.merge(cpus_of(kernel_, process.watch.pid()));
    }
    const bool has_moved = !cpus.empty() && cpus != rank.seen.cpus;
    if (has_moved) rank.seen.cpus = std::move(cpus);
    if (has_moved || has_ended) agents_.tell_all(rank.seen);
    return has_moved;
}

// Each time after twice as long, as a program nearly always loads the library at its start.
void NodeRanks::look_for_lost_markers(Rank& rank) {
    if (rank.has_marked || rank.has_marker_library || clock_ns() < rank.next_look_for_markers) return;
    rank.next_look_for_markers = 2 * clock_ns() - rank.started_at;
    std::vector<pid_t> family = descendants_of(kernel_, rank.watch.pid());
    family.push_back(rank.watch.pid());
    rank.has_marker_library = any_has_markers(kernel_, family, rank.arrival.token);
}

// From perf where the user may use it. /proc knows it only until the launcher collects the rank, so there the last
// reading may be the one before the end.
void NodeRanks::read_cpu_time(Rank& rank, const std::vector<pid_t>& descendants, bool has_ended) {
    Nanoseconds cpu_time = -1;
    if (Nanoseconds clock = 0; kernel_.read(rank.arrival.cpu_clock.get(), &clock, sizeof clock) > 0 && clock > 0)
        cpu_time = clock;
    if (cpu_time < 0 || has_ended) {
        if (const auto status = rank.watch.status()) {
            Nanoseconds of_family = status->cpu_time;
            for (const pid_t pid : descendants) of_family += status_of(kernel_, pid).value_or(ProcessStatus{}).cpu_time;
            cpu_time = std::max(cpu_time, of_family);
        }
    }
    if (cpu_time < 0) return;
    rank.seen.cpu_time = std::max(rank.seen.cpu_time, cpu_time);
    rank.seen.cpu_time_at = clock_ns();
}

}  // namespace jobmeter
