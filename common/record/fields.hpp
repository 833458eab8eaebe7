// The fields of each type in a record, in the order of the file. The writer and the reader both follow these lists.
//
// A member's type says how it is spelt and what is accepted: a uint64_t is below 2^62, an unsigned or int below 2^31,
// a double from 0 to 1e100, and an empty std::optional null or absent. Vectors and types with a list here nest freely.
// What one field demands of another is in the `check` functions of reader.cpp.
#pragma once

#include <concepts>
#include <tuple>
#include <utility>

#include "common/record/record.hpp"

namespace jobmeter::record {

// A field that is added to a released version cannot be required. Where it is absent, the member keeps its default.
enum Presence {
    required,
    may_lack,
    only_if_set,  // may lack, and is not written while it is empty, false or 0
};

// The writer's values are constant, and the reader's are not.
template <class Given, class Type>
concept Is = std::same_as<std::remove_const_t<Given>, Type>;

// Members that the file spells in another way than their type says.
template <class Member>
struct AsCounts {  // a double, or a vector of them
    Member& member;
};
template <class Member>
struct AsParent {  // 0, the whole run, is null
    Member& member;
};
template <class Member>
struct AsForm {  // true is "outer", and false "inner"
    Member& member;
};
template <class Member>
AsCounts(Member&) -> AsCounts<Member>;
template <class Member>
AsParent(Member&) -> AsParent<Member>;
template <class Member>
AsForm(Member&) -> AsForm<Member>;

// These are lists of a fixed length in the file.
auto cells(Is<Tile> auto& tile) { return std::tie(tile.row, tile.column); }
auto cells(Is<Mixing> auto& pair) { return std::tie(pair.first, pair.second, pair.seconds); }
auto cells(Is<ThreadRow> auto& row) { return std::tie(row.region, row.threads, row.mean_ns, row.overlap_ns); }
auto cells(Is<TurnsRow> auto& row) { return std::tie(row.region, row.covered_ns); }
auto cells(Is<WaitRow> auto& row) { return std::tie(row.region, row.ns); }
auto cells(Is<Likeness> auto& pair) { return std::tie(pair.first, pair.second, pair.distance); }
auto cells(Is<RankId> auto& id) { return std::tie(id.world, id.rank); }

void fields(Is<Device> auto& device, auto field) {
    field("kind", device.kind);
    field("id", device.id);
    if (!device.has_sensors()) return;
    field("name", device.name, may_lack);
    field("covers", device.covers, only_if_set);
    field("dies", device.dies, only_if_set);
    field("users", device.users, may_lack);
    field("shared", device.shared, only_if_set);
    field("peak_memory_bytes", device.peak_memory_bytes, only_if_set);
    field("power_limit_w", device.power_limit_w, only_if_set);
}

void fields(Is<Allocation> auto& allocation, auto field) {
    field("system", allocation.system);
    field("nodes", allocation.nodes);
    field("cores", allocation.cores);
    field("ram_bytes", allocation.ram_bytes);
    field("has_gpus", allocation.has_gpus);
}

// Its `settings` are all further numbers.
void fields(Is<Machine> auto& machine, auto field) {
    field("processor", machine.processor);
    field("model", machine.model);
    field("kernel", machine.kernel);
    field("boot_id", machine.boot_id);
    field("sockets", machine.sockets);
    field("measured_sockets", machine.measured_sockets);
    field("cpus", machine.cpus);
    field("job_cpus", machine.job_cpus);
    field("numa_nodes", machine.numa_nodes, only_if_set);
    field("numa_nodes_used", machine.numa_nodes_used, only_if_set);
    field("allocation", machine.allocation, only_if_set);
}

void fields(Is<RecordRegion> auto& region, auto field) {
    field("parent", AsParent{region.parent}, may_lack);
    field("name", region.name);
}

void fields(Is<Counter> auto& counter, auto field) {
    field("unit", counter.description.unit);
    field("level", counter.description.is_level);
    field("period_ns", counter.description.period_ns);
    field("part_of", counter.description.part_of);
    field("route", counter.route);
    field("count", counter.count);
    field("scale", counter.scale);
    field("gap_ns", counter.gap_ns);
    field("gap_reason", counter.stall.reason);
    field("counted_fraction", counter.counted_fraction);
    field("unconfirmed", counter.unconfirmed);
    field("peak_per_s", counter.peak_per_s);
    field("offset_ns", counter.offset_ns, only_if_set);
    field("longest_offset_ns", counter.longest_offset_ns, only_if_set);
    field("shares", counter.shares);
    field("kind_shares", counter.kind_shares, only_if_set);
    field("by_misses", counter.by_misses, only_if_set);
    field("error_by_misses", counter.error_by_misses, only_if_set);
    field("squares", counter.squares);
    field("timeline", counter.timeline);
}

// An UncountedByName is a list of these in the file.
using NamedUncounted = std::pair<std::string, Uncounted>;
void fields(Is<NamedUncounted> auto& entry, auto field) {
    field("counter", entry.first);
    field("unit", entry.second.unit, only_if_set);
    field("cause", entry.second.cause, may_lack);
    field("reason", entry.second.reason);
    field("remedy", entry.second.remedy);
}

void fields(Is<Absent> auto& why, auto field) {
    field("reason", why.reason);
    field("remedy", why.remedy);
}

void fields(Is<DieLayout> auto& layout, auto field) {
    field("rows", layout.rows);
    field("columns", layout.columns);
    field("memory_controllers", layout.memory_controllers);
}

void fields(Is<Cha> auto& cha, auto field) {
    field("cha", cha.number);
    field("row", cha.row);
    field("column", cha.column);
    field("counts", cha.counts);
}

void fields(Is<Mesh> auto& mesh, auto field) {
    field("capid6", mesh.capid6);
    field("layout", mesh.layout);
    field("why_no_layout", mesh.why_no_layout, only_if_set);
    field("scale", mesh.bytes_per_count);
    field("chas", mesh.chas);
}

void fields(Is<Kinds> auto& kinds, auto field) {
    field("columns", kinds.columns);
    field("seconds", kinds.seconds);
    field("own", kinds.own);
    field("mixed", kinds.mixed);
    field("doubt", kinds.doubt);
    field("alike", kinds.alike);
}

void fields(Is<Split> auto& split, auto field) {
    field("samples", AsCounts{split.samples});
    field("seconds", split.seconds);
    field("own", split.own);
    field("mixed", split.mixed);
    field("apart", split.apart);
    field("calls", AsCounts{split.calls});
    field("thread_seconds", split.thread_seconds);
    field("kinds", split.kinds, only_if_set);
}

void fields(Is<Function> auto& function, auto field) {
    field("region", AsParent{function.region}, may_lack);
    field("name", function.name);
    field("library", function.library);
    field("seconds", function.seconds);
    field("brief_seconds", function.brief_seconds);
    field("entries", function.entries);
    field("variance", function.variance);
    field("column", function.column, only_if_set);
}

void fields(Is<FunctionShares> auto& counter, auto field) {
    field("shares", counter.shares);
    field("squares", counter.squares);
}

void fields(Is<Functions> auto& functions, auto field) {
    field("period_ns", functions.period_ns);
    field("list", functions.list);
    field("samples", AsCounts{functions.samples});
    field("seconds", functions.seconds);
    field("own", functions.own);
    field("mixed", functions.mixed);
    field("counters", functions.counters);
}

void fields(Is<RecordTimeline> auto& timeline, auto field) {
    field("step_ns", timeline.step_ns);
    field("columns", timeline.columns);
}

void fields(Is<World> auto& world, auto field) {
    field("id", world.id);
    field("size", world.size);
    field("launcher", world.launcher);
    field("provisional", world.provisional, only_if_set);
    field("command", world.command, only_if_set);
}

void fields(Is<CoreUnit> auto& core, auto field) {
    field("method", core.method);
    field("width", core.width);
    field("groups", core.groups);
}

void fields(Is<CorePlan> auto& plan, auto field) {
    field("units", plan.units);
    field("smt", plan.smt);
    field("exclude_kernel", plan.exclude_kernel);
    field("nominal_hz", plan.nominal_hz);
    field("unavailable", plan.unavailable);
}

void fields(Is<CpuWait> auto& wait, auto field) {
    field("all_ns", wait.all_ns);
    field("age_ns", wait.age_ns);
    field("unmarked_ns", wait.unmarked_ns, may_lack);
    field("regions", wait.regions, only_if_set);
    field("ran_ns", wait.ran_ns, only_if_set);
}

void fields(Is<Usage> auto& usage, auto field) {
    field("cpus", usage.cpus);
    field("threads", usage.threads, only_if_set);
    field("busy_threads", usage.busy_threads, only_if_set);
    field("busy_cpus", usage.busy_cpus, only_if_set);
    field("max_rss_bytes", usage.max_rss_bytes, only_if_set);
    field("io_read_bytes", usage.io_read_bytes, only_if_set);
    field("io_write_bytes", usage.io_write_bytes, only_if_set);
    field("rough_memory", usage.rough_memory, only_if_set);
    field("rough_io", usage.rough_io, only_if_set);
}

void fields(Is<Caller> auto& caller, auto field) {
    field("region", AsParent{caller.region});
    field("function", caller.function);
    field("library", caller.library);
    field("time_ns", caller.time_ns);
}

void fields(Is<WorkerVisits> auto& visits, auto field) {
    field("region", AsParent{visits.region});
    field("reading_ns", visits.reading_ns);
    field("switches", visits.switches);
}

void fields(Is<WorkerThreads> auto& workers, auto field) {
    field("cpu_ns", workers.cpu_ns);
    field("switches", workers.switches);
    field("reset_interval_ns", workers.reset_interval_ns);
    field("regions", workers.regions);
    field("other_processes_cpu_ns", workers.other_processes_cpu_ns, only_if_set);
}

void fields(Is<Spots> auto& spots, auto field) {
    field("region", AsParent{spots.region}, may_lack);
    field("reads", spots.reads);
    field("time_ns", spots.time_ns);
    field("values", spots.values);
}

void fields(Is<Ending> auto& ending, auto field) {
    field("at_ns", ending.at_ns);
    field("signal", ending.signal, only_if_set);
    field("region", AsParent{ending.region}, may_lack);
}

void fields(Is<Rank> auto& rank, auto field) {
    field("world", rank.id.world);
    field("rank", rank.id.rank);
    field("provisional", rank.provisional);
    field("start_ns", rank.start_ns, may_lack);
    field("time_ns", rank.time_ns);
    field("ended", rank.ended);
    field("exit_status", rank.exit_status);
    field("ending", rank.ending, only_if_set);
    field("cpu_ns", rank.cpu_ns);
    field("cpu_age_ns", rank.cpu_age_ns);
    field("kernel_ns", rank.kernel_ns, only_if_set);
    field("cpu_wait", rank.cpu_wait, only_if_set);
    field("usage", rank.usage, only_if_set);
    field("marked_ns", rank.marked_ns);
    field("marker_ns", rank.marker_ns);
    field("core_plan", rank.core_plan);
    field("core", rank.core);
    field("regions", rank.rows);
    field("region_threads", rank.thread_rows, only_if_set);
    field("region_turns", rank.turns_rows, only_if_set);
    field("workers", rank.workers, only_if_set);
    field("spots", rank.spots, only_if_set);
    field("sve_seen", rank.sve.share, only_if_set);
    field("sve_of_others", rank.sve.with_others, only_if_set);
    field("function_us", rank.function_us, only_if_set);
}

void fields(Is<Note> auto& note, auto field) {
    field("kind", note.kind);
    field("name", note.name);
    field("count", note.count);
}

void fields(Is<Record> auto& record, auto field) {
    field("run", record.run);
    field("host", record.host);
    field("device", record.device);
    field("id", record.id);
    field("sequence", record.sequence);
    field("finished", record.finished);
    const bool is_socket = record.device.kind == socket_kind;
    if (!is_socket && !record.device.has_sensors()) return;
    if (is_socket) field("machine", record.machine);
    field("start_ns", record.start_ns);
    field("start_unix_ns", record.start_unix_ns, only_if_set);
    field("time_ns", record.time_ns);
    field("suspended_ns", record.suspended_ns, only_if_set);
    if (is_socket) field("busy_ns", record.busy_ns);
    field("agent_cpu_ns", record.agent_cpu_ns);
    field("regions", record.regions);
    field("counters", record.counters);
    field("mesh", record.mesh, only_if_set);
    field("unavailable", record.unavailable);
    field("split", record.split);
    field("functions", record.functions, only_if_set);
    field("timeline", record.timeline);
    field("worlds", record.worlds);
    field("members", record.members);
    if (is_socket) field("core_plans", record.core_plans);
    if (is_socket) field("ranks", record.ranks);
    field("notes", record.notes);
    field("callers", record.callers, only_if_set);
}

void fields(Is<JobFile> auto& job, auto field) {
    field("run", job.run);
    field("form", AsForm{job.is_outer}, may_lack);
    field("command", job.command);
    field("start_unix_ns", job.start_unix_ns, only_if_set);
    field("user", job.user, only_if_set);
    field("batch_id", job.batch_id, only_if_set);
    field("account", job.account, only_if_set);
    field("cluster", job.cluster, only_if_set);
    field("partition", job.partition, only_if_set);
    field("labels", job.labels, only_if_set);
    field("exit_status", job.exit_status);
    field("spawns", job.spawns, only_if_set);
    field("spawned_ranks", job.spawned_ranks, only_if_set);
    field("records_removed", job.records_removed, only_if_set);
    field("largest_process_bytes", job.largest_process_bytes, only_if_set);
}

template <class Owner>
concept HasCells = requires(Owner& owner) {
    cells(owner);
};
template <class Owner>
concept HasFields = requires(Owner& owner) {
    fields(owner, nullptr);
};

}  // namespace jobmeter::record
