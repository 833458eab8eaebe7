#include "agent/sampling/record.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "agent/sampling/kinds_record.hpp"
#include "agent/sampling/rank_record.hpp"
#include "agent/sampling/vector_lengths.hpp"
#include "common/hardware/arm_chips.hpp"
#include "common/record/record.hpp"

namespace jobmeter {
namespace {

template <class Value>
unsigned index_in(std::vector<Value>& list, const Value& value) {
    const size_t index = std::find(list.begin(), list.end(), value) - list.begin();
    if (index == list.size()) list.push_back(value);
    return index;
}

record::UncountedByName by_name(const std::vector<Missing>& list) {
    record::UncountedByName unavailable;
    for (const Missing& missing : list) {
        const Absent why{.reason = missing.reason, .remedy = missing.remedy, .cause = missing.cause};
        unavailable.insert({missing.counter, {why, std::string{record::kind_named(missing.counter).unit}}});
    }
    return unavailable;
}

record::CorePlan recorded(const CorePlan& plan) {
    record::CorePlan result{
        .smt = plan.smt, .exclude_kernel = plan.exclude_kernel, .unavailable = by_name(plan.unavailable)};
    for (const CorePlan::Unit& unit : plan.units)
        result.units.push_back({unit.method, static_cast<unsigned>(unit.width), unit.groups});
    if (plan.nominal_hz > 0) result.nominal_hz = static_cast<double>(plan.nominal_hz);
    return result;
}

CorePlan unreadable_plan() {
    return CorePlan::without_counters("the agent could not read the rank's core counters", "raise ulimit -Hn",
                                      Cause::lost);
}

record::Tile recorded(const Tile& tile) {
    return {static_cast<unsigned>(tile.row), static_cast<unsigned>(tile.column)};
}

record::Mesh recorded(const DieLayout& die, std::vector<record::Count> links) {
    record::Mesh mesh{.bytes_per_count = mesh_bytes_per_count};
    if (die.capid6) mesh.capid6 = fmt::format("{:#010x}", *die.capid6);
    if (die.places.empty()) {
        mesh.why_no_layout = Absent{die.why_not.reason, die.why_not.remedy};
    } else {
        mesh.layout = record::DieLayout{DieLayout::rows, DieLayout::columns};
        for (const Tile& tile : DieLayout::memory_controllers)
            mesh.layout->memory_controllers.push_back(recorded(tile));
    }
    links.resize(die.chas * links_per_cha);
    for (size_t number = 0; number < die.chas; ++number) {
        record::Cha& cha = mesh.chas.emplace_back(record::Cha{static_cast<unsigned>(number)});
        if (mesh.layout) std::tie(cha.row, cha.column) = std::pair{die.places[number].row, die.places[number].column};
        std::copy_n(&links[number * links_per_cha], links_per_cha, std::back_inserter(cha.counts));
    }
    return mesh;
}

}  // namespace

class RecordBuilder {
public:
    RecordBuilder(Session& session, const SocketCounters& counters, const RecordHeading& heading)
        : session_(session),
          counters_(counters),
          heading_(heading),
          now_(session.ticks_.now()),
          notes_(session.notes_) {}

    record::Record build() {
        const message::Start& start = heading_.start;
        record_.run = start.run;
        record_.host = start.host;
        record_.device = {std::string{record::socket_kind}, std::to_string(start.socket)};
        record_.id = start.id;
        record_.start_ns = session_.start_;
        record_.start_unix_ns = whole_ns(static_cast<double>(clock_ns(CLOCK_REALTIME) - (now_.ns - session_.start_)));
        record_.time_ns = session_.elapsed();
        record_.suspended_ns = session_.suspended_;
        record_.agent_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - heading_.earlier_cpu_time;
        const auto busy = session_.busy_time();
        if (busy && session_.busy_at_start_) record_.busy_ns = whole_ns(*busy - *session_.busy_at_start_);
        add_machine();
        add_functions();
        add_ranks();  // before the regions, since it may come upon new ones
        add_regions();
        add_split();
        add_counters();
        add_kinds(session_.paces_, counters_.counters(), record_);
        if (const DieLayout* die = counters_.die()) record_.mesh = recorded(*die, session_.mesh_links_);
        if (const auto overflows = session_.tree_.overflows()) notes_[{"limit_reached", "paths"}] += overflows;
        for (const auto& [note, count] : notes_) record_.notes.push_back({note.first, note.second, count});
        return std::move(record_);
    }

private:
    size_t column_count() const { return first_region_column + session_.tree_.size(); }
    double in_ns(marker::Ticks ticks) const { return static_cast<double>(ticks) * session_.ticks_.ns_per_tick(); }

    void add_machine() {
        const Socket& socket = session_.socket_;
        const message::Start& start = heading_.start;
        record::Machine& machine = record_.machine;
        machine.processor = socket.cpu.name;
        if (socket.cpu.row) machine.model = socket.cpu.row->name;
        if (socket.chip) machine.model = socket.chip->name;
        machine.kernel = heading_.kernel_release;
        machine.boot_id = heading_.boot_id;
        machine.sockets = start.sockets;
        machine.measured_sockets.assign(start.measured_sockets.begin(), start.measured_sockets.end());
        machine.cpus = socket.cpus.size();
        machine.job_cpus = start.job_cpus;
        if (!start.allocation.system.empty()) machine.allocation = start.allocation;
        machine.numa_nodes = heading_.numa_nodes.size();
        machine.numa_nodes_used = std::ranges::count_if(heading_.numa_nodes, [&](const CpuSet& node) {
            return std::ranges::any_of(
                session_.ranks_, [&](const auto& entry) { return !intersection(entry.second.cpus(), node).empty(); });
        });
        machine.settings.insert(heading_.power_limits.begin(), heading_.power_limits.end());
        for (const auto& [control, limits] : counters_.limits()) {
            machine.settings[control->min_key] = limits.min;
            machine.settings[control->max_key] = limits.max;
        }
        for (const auto& [control, range] : heading_.held) {
            machine.settings[requested(control->min_key)] = range.min * control->step;
            machine.settings[requested(control->max_key)] = range.max * control->step;
        }
    }

    void add_rank(record::RankId id, const Rank& rank, const MarkerTotals& totals) {
        const message::RankStarted& started = rank.started();
        const RankRecorder recorder{rank, totals, session_.deductions_[&rank], session_.ticks_.ns_per_tick()};
        record::Rank entry = recorder.entry(now_.ns, heading_.marker_pair_ns);
        entry.id = id;
        const bool lost_counters = !started.plan.units.empty() && rank.core_values().empty();
        entry.core_plan = index_in(
            plans_, lost_counters ? unreadable_plan() : at_vector_lengths(started.plan, totals.vectors.lengths));
        entry.workers = recorder.workers(session_.resets_, entry.time_ns);
        entry.spots = session_.spots_.of(rank);
        entry.function_us = std::move(function_times_[started.slot]);
        record_.ranks.push_back(std::move(entry));
    }

    void add_callers(const MarkerTotals& totals) {
        for (const auto& [caller, time] : totals.callers) {
            const auto named = session_.caller_names_.find({caller.inode, caller.address});
            const std::string& function = named == session_.caller_names_.end() ? caller.function : named->second;
            callers_[{caller.region, function, caller.library}] += in_ns(time);
        }
    }

    void add_ranks() {
        std::vector<World> worlds;
        for (auto& [slot, rank] : session_.ranks_) {
            const record::RankId id{index_in(worlds, rank.started().world), static_cast<unsigned>(rank.started().rank)};
            const bool is_member = rank.lives_on_socket(now_.ns);
            if (is_member) record_.members.push_back(id);
            if (!rank.started().at_home && !rank.was_followed) continue;
            const MarkerTotals totals = session_.deductions_[&rank].own_totals(rank.totals(now_.ticks, session_.tree_));
            record_.split.calls.resize(column_count());
            if (is_member || is_followed(rank)) {
                for (const auto& [region, sums] : totals.regions)
                    record_.split.calls[first_region_column + region] += static_cast<double>(sums.calls);
            }
            if (!rank.started().at_home) continue;
            for (const auto& [note, count] : totals.notes) notes_[note] += count;
            add_rank(id, rank, totals);
            add_callers(totals);
        }
        for (const auto& [caller, time_ns] : callers_) {
            const auto& [region, function, library] = caller;
            record_.callers.push_back({static_cast<unsigned>(region) + 1, function, library, whole_ns(time_ns)});
        }
        for (const World& world : worlds) {
            const auto size = world.size > 0 ? std::optional<unsigned>{world.size} : std::nullopt;
            record_.worlds.push_back({world.id, size, world.launcher, world.provisional});
        }
        for (const auto& [slot, rank] : session_.ranks_) {
            if (rank.started().at_home && rank.started().rank == 0)
                record_.worlds[index_in(worlds, rank.started().world)].command = rank.started().command;
        }
        for (const CorePlan& plan : plans_) record_.core_plans.push_back(recorded(plan));
    }

    void add_functions() {
        if (!session_.functions_) return;
        std::vector<std::string> names;
        for (const CounterInfo& info : counters_.counters()) names.push_back(info.is_counting ? info.name : "");
        FunctionSums::Recorded sums = session_.functions_->sums().recorded(names);
        record_.functions = std::move(sums.functions);
        function_times_ = std::move(sums.microseconds);
        record_.agent_cpu_ns += session_.functions_->profilers_cpu_time();
    }

    bool is_followed(const Rank& rank) const {
        return std::any_of(session_.followed_.begin(), session_.followed_.end(),
                           [&](const auto& entry) { return entry.first == &rank; });
    }

    void add_regions() {
        record_.regions.resize(1);
        for (size_t id = 0; id < session_.tree_.size(); ++id) {
            const auto& [parent, name] = session_.tree_.at(static_cast<RegionId>(id));
            record_.regions.push_back(
                {.parent = parent == no_region ? 0U : static_cast<unsigned>(parent) + 1, .name = name});
        }
    }

    template <class Pick>
    std::vector<double> by_column(Pick pick) const {
        std::vector<double> values;
        for (const SplitSums::Column& column : session_.sums_.columns()) values.push_back(std::invoke(pick, column));
        values.resize(column_count());
        return values;
    }

    void add_split() {
        record::Split& split = record_.split;
        split.samples = static_cast<double>(session_.sums_.samples());
        split.seconds = by_column(&SplitSums::Column::seconds);
        split.own = by_column(&SplitSums::Column::own);
        split.apart = by_column(&SplitSums::Column::apart);
        for (const auto& [low, high, amount] : session_.sums_.pairs())
            split.mixed.push_back({static_cast<unsigned>(low), static_cast<unsigned>(high), amount});
        split.calls.resize(column_count());
        split.thread_seconds.resize(first_region_column);
        std::ranges::copy(session_.thread_seconds_, std::back_inserter(split.thread_seconds));
        split.thread_seconds.resize(column_count());
        record_.timeline.step_ns = session_.timeline_.step_length();
        for (const Timeline::Step& step : session_.timeline_.steps())
            record_.timeline.columns.push_back(step.longest_column());
    }

    void add_counter(const CounterInfo& info, size_t index) {
        const CounterSums& sums = session_.counters_[index];
        const double seconds = in_seconds(session_.elapsed());
        record::Counter& counter = record_.counters[info.name];
        counter.description = record::Description::of(record::kind_named(info.name));
        if (info.period_of_level) {
            counter.description.is_level = true;
            counter.description.period_ns = *info.period_of_level;
        }
        counter.route = info.route;
        counter.count = sums.count;
        counter.scale = info.scale;
        counter.gap_ns = std::min(sums.stall, session_.elapsed());
        counter.stall.reason = sums.stall_reason;
        if (seconds > 0) counter.counted_fraction = std::clamp(1 - sums.uncounted_s / seconds, 0.0, 1.0);
        counter.unconfirmed = info.unconfirmed;
        counter.peak_per_s = sums.peak_per_s;
        if (seconds > 0) counter.offset_ns = std::llround(sums.weighted_offset_ns / seconds);
        counter.longest_offset_ns = sums.longest_offset;
        counter.shares = by_column(
            [&](const SplitSums::Column& column) { return column.shares.empty() ? 0 : column.shares[index]; });
        if (!session_.sums_.squares().empty()) counter.squares = session_.sums_.squares()[index];
        for (const Timeline::Step& step : session_.timeline_.steps()) {
            const auto whole_counts = static_cast<std::uint64_t>(std::min(step.counts[index] + 0.5, 1e19));
            counter.timeline.push_back(static_cast<double>(whole_counts));
        }
    }

    void add_counters() {
        std::vector<Missing> unavailable = counters_.unavailable();
        const std::vector<CounterInfo> infos = counters_.counters();
        for (size_t index = 0; index < infos.size(); ++index) {
            if (infos[index].is_counting) {
                add_counter(infos[index], index);
            } else {
                unavailable.push_back(infos[index].if_not_counting);
            }
        }
        record_.unavailable = by_name(unavailable);
    }

    Session& session_;
    const SocketCounters& counters_;
    const RecordHeading& heading_;
    Instant now_;
    Notes notes_;
    std::map<std::tuple<RegionId, std::string, std::string>, double> callers_;  // nanoseconds by function and library
    std::vector<CorePlan> plans_;
    std::map<int, std::vector<std::uint64_t>> function_times_;  // by slot
    record::Record record_;
};

std::string write_record(Session& session, const SocketCounters& counters, const RecordHeading& heading,
                         std::uint64_t sequence, bool finished) {
    record::Record record = RecordBuilder(session, counters, heading).build();
    record.sequence = sequence;
    record.finished = finished;
    return text_of(record);
}

}  // namespace jobmeter
