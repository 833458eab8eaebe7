#include "agent/sampling/record.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/protocol/json.hpp"

namespace jobmeter {
namespace {

constexpr WideCount largest_plain_count = WideCount{1} << 53;

Json count_json(WideCount count) {
    return count > largest_plain_count ? Json(fmt::format("{}", count)) : Json(static_cast<std::uint64_t>(count));
}

// Hostile tables or messages can make any time negative or absurd.
Json time_json(double ns) { return count_json(static_cast<WideCount>(std::clamp(ns + 0.5, 0.0, 1e30))); }

template <class Value>
size_t index_in(std::vector<Value>& list, const Value& value) {
    const size_t index = std::find(list.begin(), list.end(), value) - list.begin();
    if (index == list.size()) list.push_back(value);
    return index;
}

Json plan_json(const CorePlan& plan) {
    Json json = plan;
    if (!(plan.nominal_hz > 0)) json["nominal_hz"] = nullptr;
    return json;
}

CorePlan unreadable_plan() {
    return CorePlan::without_counters("the agent could not read the rank's core counters", "raise ulimit -Hn");
}

Json mesh_json(const DieLayout& die, std::vector<WideCount> links) {
    Json mesh{{"capid6", die.capid6 ? Json(fmt::format("{:#010x}", *die.capid6)) : Json()},
              {"layout", nullptr},
              {"scale", mesh_bytes_per_count}};
    if (die.places.empty()) {
        mesh["why_no_layout"] = {{"reason", die.why_not.reason}, {"remedy", die.why_not.remedy}};
    } else {
        mesh["layout"] = {{"rows", DieLayout::rows}, {"columns", DieLayout::columns}};
        for (const auto& [row, column] : DieLayout::memory_controllers)
            mesh["layout"]["memory_controllers"].push_back({row, column});
    }
    links.resize(die.chas * links_per_cha);
    for (size_t cha = 0; cha < die.chas; ++cha) {
        Json entry{{"cha", cha},
                   {"row", die.places.empty() ? Json() : Json(die.places[cha].row)},
                   {"column", die.places.empty() ? Json() : Json(die.places[cha].column)}};
        for (size_t link = 0; link < links_per_cha; ++link)
            entry["counts"].push_back(count_json(links[cha * links_per_cha + link]));
        mesh["chas"].push_back(std::move(entry));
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

    Json build() {
        const message::Start& start = heading_.start;
        Json record{{"format", "jobmeter-record"},
                    {"version", 1},
                    {"tool_version", JOBMETER_VERSION},
                    {"run", start.run},
                    {"host", start.host},
                    {"socket", start.socket},
                    {"id", start.id},
                    {"machine", machine()},
                    {"start_ns", count_json(session_.start_)},
                    {"time_ns", count_json(session_.elapsed())},
                    {"agent_cpu_ns", count_json(clock_ns(CLOCK_PROCESS_CPUTIME_ID))}};
        const auto busy = session_.busy_time();
        record["busy_ns"] = busy && session_.busy_at_start_ ? time_json(*busy - *session_.busy_at_start_) : Json();
        add_ranks(record);  // first, since it may come upon new regions
        add_regions(record);
        add_split(record);
        add_counters(record);
        if (const DieLayout* die = counters_.die()) record["mesh"] = mesh_json(*die, session_.mesh_links_);
        if (const auto overflows = session_.tree_.overflows()) notes_[{"limit_reached", "paths"}] += overflows;
        record["notes"] = Json::array();
        for (const auto& [note, count] : notes_) {
            record["notes"].push_back({{"kind", note.first}, {"name", note.second}, {"count", count_json(count)}});
        }
        return record;
    }

private:
    size_t column_count() const { return first_region_column + session_.tree_.size(); }
    Json ticks_json(marker::Ticks ticks) const {
        return time_json(static_cast<double>(ticks) * session_.ticks_.ns_per_tick());
    }

    Json machine() const {
        const Socket& socket = session_.socket_;
        Json machine{
            {"processor", socket.cpu.name},      {"model", socket.cpu.row ? Json(socket.cpu.row->name) : Json()},
            {"kernel", heading_.kernel_release}, {"boot_id", heading_.boot_id},
            {"sockets", heading_.start.sockets}, {"measured_sockets", heading_.start.measured_sockets},
            {"cpus", socket.cpus.size()},        {"job_cpus", heading_.start.job_cpus}};
        for (const auto& [control, limits] : counters_.limits()) {
            machine[control->min_key] = limits.min;
            machine[control->max_key] = limits.max;
        }
        for (const auto& [control, range] : heading_.held) {
            machine[std::string("requested_") + control->min_key] = range.min * control->step;
            machine[std::string("requested_") + control->max_key] = range.max * control->step;
        }
        return machine;
    }

    Json region_rows(const MarkerTotals& totals, size_t core_values) const {
        Json::array_t rows;
        rows.reserve(totals.regions.size());
        for (const auto& [region, sums] : totals.regions) {
            Json::array_t row;
            row.reserve(6 + core_values);
            row.insert(row.end(), {Json(region), count_json(sums.calls), ticks_json(sums.time)});
            if (sums.visits && core_values && sums.core.size() == core_values) {
                row.insert(row.end(), {count_json(sums.visits), ticks_json(sums.window), ticks_json(sums.unmeasured)});
                for (const std::uint64_t value : sums.core) row.push_back(count_json(value));
            }
            rows.emplace_back(std::move(row));
        }
        return rows;
    }

    Json rank_json(const Rank& rank, const MarkerTotals& totals) {
        const message::RankStarted& started = rank.started();
        const auto end = static_cast<double>(rank.ended() ? rank.ended()->at : now_.ns);
        const message::RankSeen& seen = rank.last_seen();
        const bool lost_counters = !started.plan.units.empty() && rank.core_values().empty();
        double calls = 0;
        for (const auto& [region, sums] : totals.regions) calls += static_cast<double>(sums.calls);
        Json core = Json::array();
        for (const std::uint64_t value : rank.core_values()) core.push_back(count_json(value));
        const double reading_ns = static_cast<double>(totals.reading) * session_.ticks_.ns_per_tick();
        Json json{
            {"world", index_in(worlds_, started.world)},
            {"rank", started.rank},
            {"provisional", started.world.provisional},
            {"start_ns", time_json(started.at)},
            {"time_ns", time_json(end - started.at)},
            {"ended", rank.ended().has_value()},
            {"exit_status", rank.ended() && rank.ended()->exit_status >= 0 ? Json(rank.ended()->exit_status) : Json()},
            {"cpu_ns", seen.cpu_time >= 0 ? count_json(seen.cpu_time) : Json()},
            {"cpu_age_ns", time_json(seen.cpu_time >= 0 ? end - seen.cpu_time_at : 0)},
            {"marked_ns", ticks_json(totals.marked)},
            {"marker_ns", time_json(calls * heading_.marker_pair_ns + reading_ns)},
            {"core_plan", index_in(plans_, lost_counters ? unreadable_plan() : started.plan)},
            {"core", std::move(core)}};
        json["regions"] = region_rows(totals, rank.core_values().size());
        return json;
    }

    void add_ranks(Json& record) {
        for (const char* list : {"members", "ranks", "worlds", "core_plans"}) record[list] = Json::array();
        for (auto& [slot, rank] : session_.ranks_) {
            const size_t world = index_in(worlds_, rank.started().world);
            const bool is_member = rank.lives_on_socket(now_.ns);
            if (is_member) record["members"].push_back({world, rank.started().rank});
            if (!rank.started().at_home && !rank.was_followed) continue;
            const MarkerTotals totals = rank.totals(now_.ticks, session_.tree_);
            calls_.resize(column_count());
            for (const auto& [region, sums] : totals.regions) {
                if (is_member || is_followed(rank)) calls_[first_region_column + region] += sums.calls;
            }
            if (!rank.started().at_home) continue;
            for (const auto& [note, count] : totals.notes) notes_[note] += count;
            record["ranks"].push_back(rank_json(rank, totals));
        }
        for (const World& world : worlds_) {
            record["worlds"].push_back({{"id", world.id},
                                        {"size", world.size > 0 ? Json(world.size) : Json()},
                                        {"launcher", world.launcher},
                                        {"provisional", world.provisional}});
        }
        for (const CorePlan& plan : plans_) record["core_plans"].push_back(plan_json(plan));
    }

    bool is_followed(const Rank& rank) const {
        return std::any_of(session_.followed_.begin(), session_.followed_.end(),
                           [&](const auto& entry) { return entry.first == &rank; });
    }

    void add_regions(Json& record) const {
        Json& regions = record["regions"] = Json::array();
        for (size_t id = 0; id < session_.tree_.size(); ++id) {
            const auto& [parent, name] = session_.tree_.at(static_cast<RegionId>(id));
            regions.push_back({{"parent", parent == no_region ? Json() : Json(parent)}, {"name", name}});
        }
    }

    template <class Pick>
    Json by_column(Pick pick) const {
        std::vector<double> values;
        for (const SplitSums::Column& column : session_.sums_.columns()) values.push_back(pick(column));
        values.resize(column_count());
        return values;
    }

    void add_split(Json& record) {
        Json mixed = Json::array(), calls = Json::array(), longest_columns = Json::array();
        for (const auto& [low, high, amount] : session_.sums_.pairs()) mixed.push_back({low, high, amount});
        calls_.resize(column_count());
        for (const WideCount count : calls_) calls.push_back(count_json(count));
        std::vector<double> thread_seconds(first_region_column);
        thread_seconds.insert(thread_seconds.end(), session_.thread_seconds_.begin(), session_.thread_seconds_.end());
        thread_seconds.resize(column_count());
        record["split"] = {{"samples", session_.sums_.samples()},
                           {"seconds", by_column([](const SplitSums::Column& column) { return column.seconds; })},
                           {"own", by_column([](const SplitSums::Column& column) { return column.own; })},
                           {"apart", by_column([](const SplitSums::Column& column) { return column.apart; })},
                           {"mixed", std::move(mixed)},
                           {"calls", std::move(calls)},
                           {"thread_seconds", thread_seconds}};
        for (const Timeline::Step& step : session_.timeline_.steps()) longest_columns.push_back(step.longest_column());
        record["timeline"] = {{"step_ns", session_.timeline_.step_length()}, {"columns", std::move(longest_columns)}};
    }

    Json counter_json(const CounterInfo& info, size_t index) const {
        const CounterSums& sums = session_.counters_[index];
        const std::vector<double>& squares = session_.sums_.squares();
        Json timeline = Json::array();
        for (const Timeline::Step& step : session_.timeline_.steps()) {
            timeline.push_back(static_cast<std::uint64_t>(std::min(step.counts[index] + 0.5, 1e19)));
        }
        const double seconds = in_seconds(session_.elapsed());
        const auto share = [&](const SplitSums::Column& column) {
            return column.shares.empty() ? 0 : column.shares[index];
        };
        return {{"route", info.route},
                {"count", count_json(sums.count)},
                {"scale", info.scale},
                {"gap_ns", count_json(std::min(sums.stall, session_.elapsed()))},
                {"gap_reason", sums.stall_reason},
                {"counted_fraction", seconds > 0 ? std::clamp(1 - sums.uncounted_s / seconds, 0.0, 1.0) : 1},
                {"unconfirmed", info.unconfirmed},
                {"peak_per_s", sums.peak_per_s},
                {"shares", by_column(share)},
                {"squares", squares.empty() ? 0 : squares[index]},
                {"timeline", std::move(timeline)}};
    }

    void add_counters(Json& record) const {
        record["counters"] = Json::object();
        std::vector<Missing> unavailable = counters_.unavailable();
        const std::vector<CounterInfo> infos = counters_.counters();
        for (size_t index = 0; index < infos.size(); ++index) {
            if (infos[index].is_counting) {
                record["counters"][infos[index].name] = counter_json(infos[index], index);
            } else {
                unavailable.push_back(infos[index].if_not_counting);
            }
        }
        record["unavailable"] = unavailable;
    }

    Session& session_;
    const SocketCounters& counters_;
    const RecordHeading& heading_;
    Instant now_;
    Notes notes_;
    std::vector<World> worlds_;
    std::vector<CorePlan> plans_;
    std::vector<WideCount> calls_;
};

std::string write_record(Session& session, const SocketCounters& counters, const RecordHeading& heading,
                         std::uint64_t sequence, bool finished) {
    Json record = RecordBuilder(session, counters, heading).build();
    record["sequence"] = sequence;
    record["finished"] = finished;
    return dump_encoded(std::move(record)) + '\n';
}

}  // namespace jobmeter
