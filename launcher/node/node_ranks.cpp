#include "launcher/node/node_ranks.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace jobmeter {
namespace {

constexpr Nanoseconds end_check_interval = 10 * millisecond, thorough_check_interval = second;
// Waking costs more than looking, so the looks keep to one beat, and one that is due soon is taken along.
constexpr Nanoseconds beat = SuspensionWatch::shortest_interval;
constexpr Nanoseconds shortest_survey_interval = 20 * millisecond, longest_survey_interval = 30 * second;
constexpr Nanoseconds stop_skew = 30 * millisecond;  // between the stops of a job's processes

constexpr const char* out_of_reach =
    "their markers could not reach jobmeter; let a container share the node's network or its /dev/shm, leave a program "
    "some descriptors under ulimit -n, and run it without setuid, setgid or file capabilities";

// Closes the groups' other members, which the rank's agent holds, unless a script's next step will need them.
std::vector<int> take_group_leaders(Arrival& arrival) {
    std::vector<int> leaders;
    size_t at = 0;
    for (const size_t size : arrival.plan.group_sizes()) {
        if (at < arrival.core_counters.size()) leaders.push_back(arrival.core_counters[at].get());
        at += size;
    }
    if (!arrival.identity.world.provisional)
        std::erase_if(arrival.core_counters, [&](const Fd& fd) { return !std::ranges::count(leaders, fd.get()); });
    return leaders;
}

}  // namespace

void NodeRanks::start(Arrival arrival) {
    if (!arrival.identity.world.provisional) pause_script(arrival.pid);
    last_stderr_.reset();
    const Identity& identity = arrival.identity;
    const auto is_of_same_launch = [&](const Rank& rank) {
        return rank.arrival.identity.world.id == identity.world.id;
    };
    if (paused_script_ && !identity.world.provisional && std::ranges::none_of(ranks_, is_of_same_launch))
        script_->launch_joined();
    if (identity.world.provisional && !script_) script_.emplace(kernel_, identity, arrival.pid, arrival.token);
    // Open MPI's hook wraps spawned ranks too.
    if (!identity.world.provisional && !(arrival.has_hook && identity.world.launcher == "openmpi"))
        spawns_->add_measured(identity, arrival.pid);
    message::RankStarted started{.slot = slots_used_++,
                                 .world = identity.world,
                                 .rank = identity.rank,
                                 .cpus = arrival.cpus.empty() ? kernel_.affinity(arrival.pid) : arrival.cpus,
                                 .command = arrival.command,
                                 .pid = arrival.pid};
    // Another launch with the same id. The merge finds the parts that belong together.
    if (const int times = ++times_started_[identity.label()]; times > 1) started.world.id += fmt::format("~{}", times);
    // Before the job's clock starts, since the first rank waits here for the profiler to load.
    agents_.sample(started, identity.local_size);
    if (ranks_.empty()) agents_.resume();
    started.at = clock_ns();
    const size_t home = agents_.home_for(started.cpus, identity.rank);
    for (size_t agent = 0; agent < agents_.size(); ++agent) {
        started.at_home = agent == home;
        started.plan = started.at_home ? arrival.plan : CorePlan{};
        agents_.tell(agent, started, started.at_home ? numbers_of(arrival.core_counters) : std::vector<int>{});
    }
    agents_.devices().rank_started(started, arrival.nvidia_allowed, std::move(arrival.sensors));
    if (ranks_.empty()) first_start_ = started.at;
    next_survey_ = started.at + shortest_survey_interval;
    usage_.start(started.slot, arrival.pid);
    std::vector<int> group_leaders = take_group_leaders(arrival);
    ProcessWatch watch(kernel_, arrival.pid, std::move(arrival.pidfd));
    const MarkerSearch markers(started.at, arrival.links_markers);
    ranks_.push_back({started.slot,
                      home,
                      std::move(arrival),
                      std::move(watch),
                      {started.slot, started.cpus},
                      markers,
                      std::move(group_leaders)});
}

template <class Condition>
void NodeRanks::end_processes(Rank& rank, Condition is_over, Nanoseconds now) {
    rank.processes.remove_if([&](const Process& process) {
        if (!is_over(process.watch)) return false;
        const auto [exit_status, signal] = process.watch.end();
        agents_.tell_all(message::ProcessEnded{rank.slot, process.number, now, exit_status, signal});
        callers_.tell(message::ProcessEnded{rank.slot, process.number});
        return true;
    });
}

void NodeRanks::pause_script(pid_t first_rank) {
    if (ranks_.size() != 1 || !is_script(ranks_.front().arrival.token)) return;
    Rank& script = ranks_.front();
    // The ranks inherit these, and need the hardware for their own.
    for (const int group : script.group_leaders) kernel_.enable_group(group, false);
    end_processes(script, [](const ProcessWatch& process) { return process.has_ended(true); });
    if (!script.processes.empty()) drop_scripts_regions();
    if (was_spawned(environment_of(kernel_, first_rank))) note({{"spawned_by_no_rank", ""}});
    note(script_->ranks_came(first_rank));
    read_cpu_time(script, false);
    script.seen.usage = usage_.pause(script.slot);
    agents_.tell_all(script.seen);
    agents_.tell_all(message::RankEnded{script.slot, clock_ns()});
    const bool descends = first_rank <= 0 || std::ranges::count(ancestors_of(kernel_, first_rank), script_->pid());
    paused_script_.emplace(std::move(script.arrival), script.earlier_cpu_time + script.seen.cpu_time, descends);
    ranks_.clear();
    callers_.wait_for_all();
    agents_.begin_next_records();
}

void NodeRanks::drop_scripts_regions() {
    note({{"script_regions_dropped", ""}});
    has_dropped_regions_ = true;
}

bool NodeRanks::resume_script() {
    if (!paused_script_) return false;
    if (paused_script_->has_worked(cpu_time_of(paused_script_->cpu_clock(), script_->pid(), false)))
        note({{"script_worked_during_launch", ""}});
    if (script_->has_ended()) return false;
    note(spawns_->look());
    spawns_.emplace(kernel_);
    callers_.wait_for_all();
    agents_.begin_next_records();
    start((*std::exchange(paused_script_, std::nullopt)).resume());
    Rank& script = ranks_.front();
    if (has_dropped_regions_) script.markers.give_up();
    // First, so that they miss as little as possible of the step's CPU time.
    for (const int group : script.group_leaders) kernel_.enable_group(group, true);
    read_cpu_time(script, false);
    script.earlier_cpu_time = std::max<Nanoseconds>(std::exchange(script.seen.cpu_time, 0), 0);
    usage_.of(script.slot).restart();
    return true;
}

bool NodeRanks::is_in_successor(const std::string& token, pid_t pid) const {
    return is_script(token) && script_->is_in_successor(pid);
}

void NodeRanks::note(const std::vector<message::Note>& notes) {
    for (const message::Note& one : notes) agents_.tell(0, one);
}

void NodeRanks::note_the_rest() {
    note(spawns_->look());
    note(survivors_.take_notes(true));
    callers_.wait_for_all();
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
    auto identity = is_script(token) ? script_->rank_of(pid) : std::nullopt;
    if (!identity) return std::nullopt;
    for (const Rank& rank : ranks_) {
        if (rank.arrival.token == identity->label()) return identity;
    }
    pause_script(pid);
    const bool is_first = ranks_.empty();
    start({.identity = *identity,
           .pid = pid,
           .token = identity->label(),
           .plan = CorePlan::without_counters("the ranks were started without jobmeter's wrapper",
                                              "in the script, put 'jobmeter exec --' before the program", Cause::lost),
           .command = command_to_tell(*identity, command_of(kernel_, pid))});
    if (is_first) agents_.tell(0, message::Note{"launcher_bypassed", identity->world.launcher});
    return identity;
}

NodeRanks::Rank* NodeRanks::with_token(const std::string& token) {
    const auto found =
        std::find_if(ranks_.begin(), ranks_.end(), [&](const Rank& rank) { return rank.arrival.token == token; });
    return found == ranks_.end() ? nullptr : &*found;
}

std::vector<int> NodeRanks::admit_process(const std::string& token, ProcessWatch process, const Fd& tables) {
    // The script may go on to its next program before the leader has done with the last launch.
    if (ranks_.empty() && is_script(token)) resume_script();
    Rank* rank = with_token(token);
    if (!rank) {
        is_script(token) && paused_script_ ? drop_scripts_regions()
                                           : note(survivors_.note_marking(process.pid(), token));
        return {};
    }
    // One that has just ended may not have been noticed yet, and one with this pid has exec'd another program.
    end_processes(*rank, [&](const ProcessWatch& other) {
        return (other.pid() == process.pid() && process.pid() > 0) || other.has_ended(true);
    });
    // The counters cover the whole rank, so two processes that read them would count the same work twice.
    const bool reads_core = std::ranges::none_of(rank->processes, &Process::reads_core);
    rank->processes.push_back({std::move(process), ++processes_admitted_, reads_core});
    rank->has_marked = true;
    std::vector<int> fds{tables.get()};
    const message::ProcessStarted started{rank->slot, processes_admitted_, rank->processes.back().watch.pid()};
    agents_.tell_all(started, fds);
    callers_.tell(started, fds);
    next_survey_ = std::min(next_survey_, clock_ns() + shortest_survey_interval);  // a script may have bound it
    if (reads_core) fds.insert(fds.end(), rank->group_leaders.begin(), rank->group_leaders.end());
    return fds;
}

void NodeRanks::watch(std::vector<pollfd>& watched) const {
    watched.push_back({callers_.fd(), POLLIN, 0});
    for (const Rank& rank : ranks_) {
        watched.push_back({rank.watch.fd(), POLLIN, 0});
        for (const Process& process : rank.processes) watched.push_back({process.watch.fd(), POLLIN, 0});
    }
}

Nanoseconds NodeRanks::next_look() const {
    return std::min({next_survey_, suspension_.due(), spawns_->has_work() ? next_spawn_look_ : next_survey_});
}

Nanoseconds NodeRanks::next_update() const {
    if (ranks_.empty()) return clock_ns() + longest_survey_interval;
    return ranks_.front().watch.fd() < 0 ? std::min(next_look(), clock_ns() + end_check_interval) : next_look();
}

void NodeRanks::update(const std::set<int>& readable, Nanoseconds late) {
    const Nanoseconds woke_at = clock_ns();
    const bool is_beat = !suspension_.is_suspended() && woke_at >= next_look();
    const Nanoseconds soon = woke_at + (is_beat ? std::min(beat / 2, (woke_at - first_start_) / 8) : 0);
    if (!ranks_.empty() && (suspension_.is_suspended() || soon >= std::min(suspension_.due(), next_survey_)))
        look_for_suspension(late);
    const Nanoseconds now = clock_ns();
    const bool thorough = now >= next_thorough_check_;
    if (thorough) next_thorough_check_ = now + thorough_check_interval;
    const auto has_ended = [&](const ProcessWatch& watch) {
        return watch.fd() < 0 ? watch.has_ended(thorough) : readable.contains(watch.fd());
    };
    for (auto rank = ranks_.begin(); rank != ranks_.end();) {
        const bool is_over = has_ended(rank->watch);
        is_over ? end(*rank, now) : end_processes(*rank, has_ended, now);
        rank = is_over ? ranks_.erase(rank) : std::next(rank);
    }
    if (soon >= next_spawn_look_) {
        note(spawns_->look());
        next_spawn_look_ = now + beat;
    }
    if (!ranks_.empty() && soon >= next_survey_) survey_all();
    usage_.glance_at_all();
    if (readable.contains(callers_.fd())) callers_.hear();
    note(survivors_.take_notes(false));
}

// Whether its threads can have had the CPU time since the last reading without running for this time.
bool NodeRanks::has_rested(Rank& rank, Nanoseconds time) {
    const message::RankSeen before = rank.seen;
    read_cpu_time(rank, false);
    const Nanoseconds otherwise = rank.seen.cpu_time_at - before.cpu_time_at - time + stop_skew;
    std::ptrdiff_t threads = rank.watch.status().value_or(ProcessStatus{}).threads;
    for (const pid_t pid : descendants_of(kernel_, rank.watch.pid()))
        threads += status_of(kernel_, pid).value_or(ProcessStatus{}).threads;
    const Nanoseconds most = std::min(threads, std::ssize(rank.seen.cpus)) * otherwise;
    return before.cpu_time < 0 || rank.seen.cpu_time - before.cpu_time <= most;
}

void NodeRanks::look_for_suspension(Nanoseconds late) {
    std::vector<pid_t> pids;
    for (const Rank& rank : ranks_) pids.push_back(rank.watch.pid());
    const auto have_rested = [&](Nanoseconds time) {
        return std::ranges::all_of(ranks_, [&](Rank& rank) { return has_rested(rank, time); });
    };
    const SuspensionWatch::Ranks ranks{pids, ranks_.front().seen, have_rested, clock_ns() - first_start_};
    for (const Message& news : suspension_.look(ranks, {late, was_continued_by_another(kernel_)}))
        agents_.tell_all(news);
}

void NodeRanks::end(Rank& rank, Nanoseconds now) {
    const auto [exit_status, signal] = rank.watch.end();
    const bool is_last = ranks_.size() == 1, has_failed = exit_status > 0;
    if (is_last) note(spawns_->look());  // before the launcher collects its children
    // A script may end in the same moment as the program that it ran, which alone tells of a signal.
    const auto is_ended_child = [&](const ProcessWatch& one) {
        return one.pid() != rank.watch.pid() && one.has_ended(true);
    };
    end_processes(rank, is_ended_child, now);
    rank.seen.usage = usage_.end(rank.slot);
    survey(rank, true);
    // A rank's script may choose which ranks run the program that it is given.
    if (!rank.has_marked && rank.markers.has_found(!has_failed && processes_admitted_ == 0))
        note({{"tables_unreadable", out_of_reach}});
    agents_.tell_all(message::RankEnded{rank.slot, now, exit_status, signal});
    callers_.tell(message::RankEnded{rank.slot});
    if (paused_script_) paused_script_->rank_ended(rank.seen.cpu_time);
    // What a failed rank leaves behind is about to be killed.
    if (!has_failed) survivors_.rank_ended(rank.watch.pid(), rank.arrival.token);
    for (const Process& process : rank.processes) {
        if (!is_last && !process.watch.has_ended(true))
            note(survivors_.note_marking(process.watch.pid(), rank.arrival.token));
    }
    vacated_.insert(rank.seen.cpus.begin(), rank.seen.cpus.end());
    if (!is_last) return;
    vacated_.clear();
    survivors_.look();
    // Only the last one's: the launcher learns that a rank has ended when its output closes.
    last_stderr_ = std::move(rank.arrival.stderr_copy);
}

void NodeRanks::survey_all() {
    usage_.look_at_all();
    const Nanoseconds cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    CpuSet taken = vacated_;
    bool any_moved = false;
    // The CPU times go together, since waking an agent costs more than telling it of a rank.
    std::vector<message::RanksSeen> times(agents_.size());
    for (Rank& rank : ranks_) {
        rank.seen.usage = usage_.of(rank.slot).usage();
        any_moved |= survey(rank, false);
        if (!rank.has_marked) rank.markers.look(kernel_, rank.watch.pid(), rank.arrival.token);
        times[rank.home].ranks.push_back({rank.slot, {}, rank.seen.cpu_time, rank.seen.cpu_time_at, rank.seen.usage});
        if (times[rank.home].ranks.size() == message::RanksSeen::most)
            agents_.tell(rank.home, std::exchange(times[rank.home], {}));
        taken.insert(rank.seen.cpus.begin(), rank.seen.cpus.end());
    }
    for (size_t agent = 0; agent < times.size(); ++agent) {
        if (!times[agent].ranks.empty()) agents_.tell(agent, times[agent]);
    }
    agents_.keep_clear_of(taken);
    // Often enough for CPU times within 2%, unless that takes more than a five-hundredth of a core.
    const Nanoseconds cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before, now = clock_ns(), age = now - first_start_;
    // Perf's clock outlasts its rank, so there the beat will do. But a script's launchers may be short.
    const Arrival& first = ranks_.front().arrival;
    const Nanoseconds on_the_beat = first.cpu_clock && !is_script(first.token) ? std::min(age / 4, beat) : 0;
    const Nanoseconds usual = std::max({age / 50, on_the_beat, std::min(500 * cost, age)});
    // A new binding is looked at again soon: it may be that of a library which visits each CPU for a moment.
    const Nanoseconds wanted = any_moved ? std::min(usual, 50 * cost) : usual;
    next_survey_ = now + std::clamp(wanted, shortest_survey_interval, longest_survey_interval);
}

// Returns whether the rank has moved: it may bind itself after its start, as under numactl or an OpenMP runtime.
bool NodeRanks::survey(Rank& rank, bool has_ended) {
    read_cpu_time(rank, has_ended);
    if (is_script(rank.arrival.token)) {
        const auto notes = has_ended ? script_->ended() : script_->look_for_launchers();
        if (!notes.empty()) rank.markers.forget_command();
        note(notes);
    }

    CpuSet cpus;
    if (!has_ended && !rank.has_marked) {
        for (const pid_t worker : usage_.of(rank.slot).workers()) cpus.merge(cpus_of(kernel_, worker));
    }
    for (const Process& process : rank.processes) {
        if (!has_ended) cpus.merge(cpus_of(kernel_, process.watch.pid()));
    }
    const bool has_moved = !cpus.empty() && cpus != rank.seen.cpus;
    if (has_moved) rank.seen.cpus = std::move(cpus);
    if (has_moved || has_ended) agents_.tell_all(rank.seen);
    return has_moved;
}

// From perf where the user may use it. /proc knows it only until the launcher collects the rank, so there the last
// reading may be the one before the end.
Nanoseconds NodeRanks::cpu_time_of(const Fd& cpu_clock, pid_t pid, bool asks_both) const {
    Nanoseconds clock = 0;
    const bool is_known = kernel_.read(cpu_clock.get(), &clock, sizeof clock) > 0 && clock > 0;
    if (is_known && !asks_both) return clock;
    return std::max(is_known ? clock : -1, pid > 0 ? cpu_time_of_family(kernel_, pid).value_or(-1) : -1);
}

void NodeRanks::read_cpu_time(Rank& rank, bool has_ended) {
    // The two differ a little, which in a script would pass for the time of its last step.
    const bool asks_both = has_ended && rank.earlier_cpu_time == 0;
    const bool is_gone = (has_ended || !rank.arrival.cpu_clock) && !rank.watch.status();
    const Nanoseconds cpu_time = cpu_time_of(rank.arrival.cpu_clock, is_gone ? 0 : rank.watch.pid(), asks_both);
    if (cpu_time < 0) return;
    rank.seen.cpu_time = std::max({rank.seen.cpu_time, cpu_time - rank.earlier_cpu_time, Nanoseconds{0}});
    rank.seen.cpu_time_at = clock_ns();
}

}  // namespace jobmeter
