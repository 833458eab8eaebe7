#include "agent/sampling/session.hpp"

#include <algorithm>

#include "common/protocol/channel.hpp"

namespace jobmeter {
namespace {

constexpr double shortest_peak_s = 4e-3;  // energy counters move in steps of 1 ms

}  // namespace

void Session::start_rank(const message::RankStarted& started, std::vector<Fd>&& core_counters) {
    // The ranks of a world that is over, such as a script's earlier mpirun, must not dilute this one's.
    std::set<std::string> running{started.world.id};
    for (const auto& [slot, rank] : ranks_) {
        if (!rank.ended()) running.insert(rank.started().world.id);
    }
    for (auto& [slot, rank] : ranks_) rank.is_retired = !running.contains(rank.started().world.id);
    Rank& rank =
        ranks_.try_emplace(started.slot, kernel_, socket_.cpus, started, std::move(core_counters)).first->second;
    if (!started.world.provisional) return;
    rank.totals(ticks_.now().ticks, tree_);  // which reads its counters
    deductions_[&rank].start_counts_at(rank.core_values());
}

void Session::end_process(Rank& rank, int number, Nanoseconds at) {
    if (functions_) functions_->process_ends(rank, number, at, tree_);
    rank.process_ended(number, ticks_.ticks_at(at), tree_);
}

void Session::end_rank(Rank& rank, const message::RankEnded& ended) {
    const RegionId region = rank.started().at_home ? rank.open_region(std::nullopt, tree_) : no_region;
    rank.ending.rank_ended({ended.at, ended.exit_status, ended.signal, region});
    for (const int number : rank.live_processes()) end_process(rank, number, ended.at);
    rank.end(ended);
}

void Session::handle(const Message& message, std::vector<Fd> fds) {
    ranks_changed_ = true;
    const auto with_rank = [&](int slot, auto action) {
        if (const auto found = ranks_.find(slot); found != ranks_.end() && !found->second.ended())
            action(found->second);
    };
    std::visit(
        Overloaded{
            [&](const message::RankStarted& started) { start_rank(started, std::move(fds)); },
            [&](const message::RankSeen& seen) {
                with_rank(seen.slot, [&](Rank& rank) { rank.seen(seen, kernel_.now()); });
            },
            [&](const message::RanksSeen& all) {
                for (const message::RankSeen& seen : all.ranks) handle(seen, {});
            },
            [&](const message::RankEnded& ended) { with_rank(ended.slot, [&](Rank& rank) { end_rank(rank, ended); }); },
            [&](const message::ProcessStarted& started) {
                fds.resize(1);
                with_rank(started.slot, [&](Rank& rank) { rank.process_started(started, fds[0]); });
            },
            [&](const message::ProcessEnded& ended) {
                with_rank(ended.slot, [&](Rank& rank) {
                    const RegionId region = rank.started().at_home ? rank.open_region(ended.number, tree_) : no_region;
                    rank.ending.process_ended({ended.at, ended.exit_status, ended.signal, region});
                    end_process(rank, ended.number, ended.at);
                });
            },
            [&](const message::Note& note) {
                ++notes_[{note.kind, note.name}];
            },
            [&](const message::CallerNamed& named) {
                caller_names_[{named.inode, named.address}] = named.function;
            },
            [](const auto&) {},
        },
        message);
}

void Session::add_samples(const SamplePacket& packet) {
    if (!functions_) return;
    functions_->add(packet, ranks_, tree_);
    if (packet.head.lost) notes_[{"samples_lost", ""}] += packet.head.lost;
    if (packet.head.unplaced) notes_[{"samples_unplaced", ""}] += packet.head.unplaced;
}

bool Session::has_live_ranks() const {
    return std::any_of(ranks_.begin(), ranks_.end(), [](const auto& entry) { return !entry.second.ended(); });
}

void Session::choose_followed() {
    double here = 0, on_node = 0;
    for (const auto& [slot, rank] : ranks_) {
        here += rank.is_retired ? 0 : rank.weight();
        on_node += !rank.is_retired;
    }
    followed_.clear();
    memory_of_followed_.clear();
    for (auto& [slot, rank] : ranks_) {
        // A socket without ranks follows all those of its node.
        const double weight = rank.is_retired ? 0 : here > 0 ? rank.weight() / here : 1 / on_node;
        if (weight == 0) continue;
        followed_.emplace_back(&rank, weight);
        rank.list_memory(memory_of_followed_);
    }
    if (functions_) functions_->follow(followed_);
}

void Session::look() {
    if (std::exchange(ranks_changed_, false)) choose_followed();
    // The job has emptied the caches since the last sample. Asked for together, the misses overlap, and a look at
    // 64 ranks takes 36 us and not 61.
    for (const void* line : memory_of_followed_) __builtin_prefetch(line);
    looked_at_ = ticks_.now();
    for (const auto& [rank, weight] : followed_) rank->look(looked_at_.ticks, tree_);
}

void Session::begin_at(Nanoseconds time) {
    start_ = sampled_at_ = split_at_ = moved_at_ = time;
    busy_at_start_ = busy_time();
}

void Session::leave_out() {
    const Nanoseconds interval = looked_at_.ns - std::exchange(sampled_at_, looked_at_.ns);
    suspended_ += interval;
    spots_.interrupt();
    split_at_ += interval;
    moved_at_ = sampled_at_;
    busy_at_start_.reset();  // other jobs have run meanwhile
    paces_.interrupt();
    for (auto& [slot, rank] : ranks_) {
        if (rank.ended()) continue;
        const Nanoseconds own = std::clamp<Nanoseconds>(sampled_at_ - rank.started().at, 0, interval);
        deductions_[&rank].add_suspension(own, static_cast<double>(own) / ticks_.ns_per_tick(), rank.movement(), tree_);
        rank.movement().innermost.clear();
        rank.movement().longest_thread = 0;
    }
}

void Session::add(const Steps& steps, bool raggedly) {
    if (counters_.empty()) paces_.describe_counters(steps.counters);
    counters_.resize(steps.counters.size());
    if (!has_begun()) return begin_at(looked_at_.ns);
    const Nanoseconds interval = looked_at_.ns - std::exchange(sampled_at_, looked_at_.ns);
    busy_at_end_.reset();
    if (!has_live_ranks()) busy_at_end_ = busy_time();
    mesh_links_.resize(std::max(mesh_links_.size(), steps.mesh_links.size()));
    for (size_t link = 0; link < steps.mesh_links.size(); ++link) mesh_links_[link] += steps.mesh_links[link];
    for (size_t index = 0; index < steps.counters.size(); ++index) {
        const CounterStep& step = steps.counters[index];
        CounterSums& sums = counters_[index];
        sums.count += step.count;
        sums.pending += static_cast<double>(step.count);
        sums.pending_s += step.seconds;
        sums.read_at = step.read_at;
        sums.uncounted_s += (1 - step.counted_fraction) * in_seconds(interval);
        sums.stall += step.stall;
        if (step.stall) sums.stall_reason = step.stall_reason;
    }
    if (!raggedly) split();
}

void Session::split() {
    const Nanoseconds interval = sampled_at_ - std::exchange(split_at_, sampled_at_);
    const double length = in_seconds(interval), seconds_per_tick = ticks_.ns_per_tick() / second;
    std::vector<double> counted, steps;
    for (CounterSums& sums : counters_) {
        counted.push_back(std::exchange(sums.pending, 0));
        // A counter is read a varying time before or after the markers, which would pass for a change in its rate.
        const double own_length = std::exchange(sums.pending_s, 0);
        const double per_s = own_length > 0 ? counted.back() / own_length : 0;
        steps.push_back(per_s * length);
        if (own_length >= shortest_peak_s) sums.peak_per_s = std::max(sums.peak_per_s, per_s);
        const Nanoseconds offset = std::abs(sums.read_at - sampled_at_);
        sums.weighted_offset_ns += static_cast<double>(offset) * length;
        sums.longest_offset = std::max(sums.longest_offset, offset);
    }

    paces_.begin_sample(length, steps, followed_.empty());
    thread_seconds_.resize(tree_.size());
    if (followed_.empty()) occupancy_.add(length, {1, Movement{}, seconds_per_tick, 0, false});
    for (const auto& [rank, weight] : followed_) {
        Movement& movement = rank->movement();
        const double idle = movement.is_inside || movement.left_at > looked_at_.ticks
                                ? 0
                                : static_cast<double>(looked_at_.ticks - movement.left_at) * seconds_per_tick;
        const auto pieces = occupancy_.add(length, {weight, movement, seconds_per_tick, idle, rank->was_marking});
        paces_.add(*rank, weight, pieces, seconds_per_tick);
        for (const auto& [region, ticks] : movement.innermost) thread_seconds_[region] += ticks * seconds_per_tick;
        if (movement.markers_moved) moved_at_ = sampled_at_;
        rank->was_marking = movement.longest_thread > 0;
        movement.innermost.clear();
        movement.longest_thread = 0;
        movement.markers_moved = false;
        movement.threads = Threads::together;
    }

    if (tree_.size() > 0) paces_.probe();  // without regions there is nothing to split
    std::vector<SplitSums::Part> parts = occupancy_.take();
    sums_.add(parts, steps);
    if (functions_ && functions_->add_interval(sampled_at_ - interval, sampled_at_, steps)) moved_at_ = sampled_at_;
    timeline_.add(elapsed(), parts, counted);
}

Nanoseconds Session::read_cores() {
    spots_.run(followed_, elapsed(), tree_);
    resets_.run(ranks_, elapsed());
    return resets_.due();
}

std::optional<Nanoseconds> Session::busy_time() const {
    if (busy_at_end_) return busy_at_end_;
    const std::string text = kernel_.read_text("/proc/stat").value_or("");
    std::optional<Nanoseconds> busy;
    for (const std::string_view line : jobmeter::split(text, '\n')) {
        if (!line.starts_with("cpu")) break;
        const std::vector<std::string_view> fields = jobmeter::split(line, ' ');
        if (fields.size() < 4 || !socket_.cpus.contains(parse_integer<int>(fields[0].substr(3)).value_or(-1))) continue;
        for (const std::string_view user_nice_system : {fields[1], fields[2], fields[3]}) {
            const Nanoseconds ticks = parse_integer<Nanoseconds>(user_nice_system).value_or(0);
            busy = busy.value_or(0) + ticks * (second / sysconf(_SC_CLK_TCK));
        }
    }
    return busy;
}

}  // namespace jobmeter
