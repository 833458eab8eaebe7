// An agent saves while the job runs, so the text is put together directly, without a JSON document in between.
#include <fmt/format.h>

#include <cmath>

#include "common/os/text.hpp"
#include "common/record/record.hpp"

namespace jobmeter::record {
namespace {

constexpr Count largest_plain_count = Count{1} << 53;

class Writer {
public:
    template <class Value>
    static std::string line_of(const Value& value) {
        Writer writer;
        writer.write(value);
        writer.text_.back() = '\n';
        return std::move(writer.text_);
    }

private:
    // Every value is followed by a comma, which the bracket after the last one replaces.
    template <class Contents>
    void enclose(char opening, char closing, Contents contents) {
        text_ += opening;
        contents();
        if (text_.back() == ',') text_.pop_back();
        text_.append({closing, ','});
    }
    template <class Members>
    void object(Members members) {
        enclose('{', '}', members);
    }
    template <class Items, class WriteItem>
    void list(const Items& items, WriteItem write_item) {
        enclose('[', ']', [&] {
            for (const auto& item : items) write_item(item);
        });
    }
    template <class... Values>
    void tuple(const Values&... values) {
        enclose('[', ']', [&] { (write(values), ...); });
    }
    Writer& key(std::string_view name) {
        write(name);
        text_.back() = ':';
        return *this;
    }
    template <class Value>
    void key_if_set(std::string_view name, const std::optional<Value>& value) {
        if (value) key(name).write(*value);
    }

    void write(std::string_view text) {
        text_ += '"';
        for (const char character : percent_encode(text)) {
            if (character == '"' || character == '\\') text_ += '\\';
            text_ += character;
        }
        text_ += "\",";
    }
    template <class Number>
    requires std::is_arithmetic_v<Number> || std::is_same_v<Number, Count>
    void write(Number number) {
        if constexpr (std::is_same_v<Number, bool>) {
            text_ += number ? "true" : "false";
        } else if constexpr (std::is_floating_point_v<Number>) {
            text_ += std::isfinite(number) ? fmt::to_string(number) : "null";
        } else if (static_cast<Count>(number) <= largest_plain_count) {
            const fmt::format_int digits{static_cast<uint64_t>(number)};
            text_.append(digits.data(), digits.size());
        } else {
            text_ += fmt::format("\"{}\"", static_cast<Count>(number));
        }
        text_ += ',';
    }
    template <class Value>
    void write(const std::optional<Value>& value) {
        if (value) return write(*value);
        text_ += "null,";
    }
    template <class Item>
    void write(const std::vector<Item>& items) {
        list(items, [&](const Item& item) { write(item); });
    }
    void write(const Tile& tile) { tuple(tile.row, tile.column); }
    void write(const Mixing& pair) { tuple(pair.first, pair.second, pair.seconds); }
    void write(const RankId& member) { tuple(member.world, member.rank); }

    void write(const Device& device) {
        object([&] {
            key("kind").write(device.kind);
            key("id").write(device.id);
        });
    }

    void write(const Machine& machine) {
        object([&] {
            key("processor").write(machine.processor);
            key("model").write(machine.model);
            key("kernel").write(machine.kernel);
            key("boot_id").write(machine.boot_id);
            key("sockets").write(machine.sockets);
            key("measured_sockets").write(machine.measured_sockets);
            key("cpus").write(machine.cpus);
            key("job_cpus").write(machine.job_cpus);
            for (const auto& [name, value] : machine.settings) key(name).write(value);
        });
    }

    void write(const RecordRegion& region) {
        object([&] {
            key("parent").write(region.parent ? std::optional{region.parent - 1} : std::nullopt);
            key("name").write(region.name);
        });
    }

    void write(const Counter& counter) {
        object([&] {
            key("unit").write(counter.description.unit);
            key("level").write(counter.description.is_level);
            key("period_ns").write(counter.description.period_ns);
            key("part_of").write(counter.description.part_of);
            key("route").write(counter.route);
            key("count").write(counter.count);
            key("scale").write(counter.scale);
            key("gap_ns").write(counter.gap_ns);
            key("gap_reason").write(counter.stall.reason);
            key("counted_fraction").write(counter.counted_fraction);
            key("unconfirmed").write(counter.unconfirmed);
            key("peak_per_s").write(counter.peak_per_s);
            key("shares").write(counter.shares);
            key("squares").write(counter.squares);
            key("timeline").write(counter.timeline);
        });
    }

    void write(const UncountedByName& unavailable) {
        list(unavailable, [&](const auto& entry) {
            object([&] {
                key("counter").write(entry.first);
                if (!entry.second.unit.empty()) key("unit").write(entry.second.unit);
                key("cause").write(cause_name(entry.second.cause));
                key("reason").write(entry.second.reason);
                key("remedy").write(entry.second.remedy);
            });
        });
    }

    void write(const DieLayout& layout) {
        object([&] {
            key("rows").write(layout.rows);
            key("columns").write(layout.columns);
            key("memory_controllers").write(layout.memory_controllers);
        });
    }

    void write(const Cha& cha) {
        object([&] {
            key("cha").write(cha.number);
            key("row").write(cha.tile ? std::optional{cha.tile->row} : std::nullopt);
            key("column").write(cha.tile ? std::optional{cha.tile->column} : std::nullopt);
            key("counts").write(cha.counts);
        });
    }

    void write(const Mesh& mesh) {
        object([&] {
            key("capid6").write(mesh.capid6);
            key("layout").write(mesh.layout);
            if (mesh.why_no_layout) {
                key("why_no_layout").object([&] {
                    key("reason").write(mesh.why_no_layout->reason);
                    key("remedy").write(mesh.why_no_layout->remedy);
                });
            }
            key("scale").write(mesh.bytes_per_count);
            key("chas").write(mesh.chas);
        });
    }

    void write(const Split& split) {
        object([&] {
            key("samples").write(static_cast<Count>(split.samples));
            key("seconds").write(split.seconds);
            key("own").write(split.own);
            key("mixed").write(split.mixed);
            key("apart").write(split.apart);
            key("calls").list(split.calls, [&](double calls) { write(static_cast<Count>(calls)); });
            key("thread_seconds").write(split.thread_seconds);
        });
    }

    void write(const RecordTimeline& timeline) {
        object([&] {
            key("step_ns").write(timeline.step_ns);
            key("columns").write(timeline.columns);
        });
    }

    void write(const World& world) {
        object([&] {
            key("id").write(world.id);
            key("size").write(world.size);
            key("launcher").write(world.launcher);
            key_if_set("provisional", world.provisional);
        });
    }

    void write(const CoreUnit& core) {
        object([&] {
            key("method").write(core.method);
            key("width").write(core.width);
            key("groups").write(core.groups);
        });
    }

    void write(const CorePlan& plan) {
        object([&] {
            key("units").write(plan.units);
            key("smt").write(plan.smt);
            key("exclude_kernel").write(plan.exclude_kernel);
            key("nominal_hz").write(plan.nominal_hz);
            key("unavailable").write(plan.unavailable);
        });
    }

    void write(const PackedCounts& rows) {
        const std::vector<Count> cells = rows.unpack();
        enclose('[', ']', [&] {
            for (size_t at = 0; at < cells.size(); at += 1 + cells[at])
                list(std::span{cells}.subspan(at + 1, static_cast<size_t>(cells[at])),
                     [&](Count cell) { write(cell); });
        });
    }

    void write(const Rank& rank) {
        object([&] {
            key("world").write(rank.id.world);
            key("rank").write(rank.id.rank);
            key("provisional").write(rank.provisional);
            key("start_ns").write(rank.start_ns);
            key("time_ns").write(rank.time_ns);
            key("ended").write(rank.ended);
            key("exit_status").write(rank.exit_status);
            key("cpu_ns").write(rank.cpu_ns);
            key("cpu_age_ns").write(rank.cpu_age_ns);
            key("marked_ns").write(rank.marked_ns);
            key("marker_ns").write(rank.marker_ns);
            key("core_plan").write(rank.core_plan);
            key("core").write(rank.core);
            key("regions").write(rank.rows);
        });
    }

    void write(const Note& note) {
        object([&] {
            key("kind").write(note.kind);
            key("name").write(note.name);
            key("count").write(note.count);
        });
    }

    void write(const Record& record) {
        object([&] {
            key("format").write(record_format);
            key("version").write(record_version);
            key("tool_version").write(JOBMETER_VERSION);
            key("run").write(record.run);
            key("host").write(record.host);
            key("device").write(record.device);
            key("id").write(record.id);
            key("sequence").write(record.sequence);
            key("finished").write(record.finished);
            key("machine").write(record.machine);
            key("start_ns").write(record.start_ns);
            key("time_ns").write(record.time_ns);
            key("busy_ns").write(record.busy_ns);
            key("agent_cpu_ns").write(record.agent_cpu_ns);
            key("regions").list(std::span{record.regions}.subspan(1),
                                [&](const RecordRegion& region) { write(region); });
            key("counters").object([&] {
                for (const auto& [name, counter] : record.counters) key(name).write(counter);
            });
            key_if_set("mesh", record.mesh);
            key("unavailable").write(record.unavailable);
            key("split").write(record.split);
            key("timeline").write(record.timeline);
            key("worlds").write(record.worlds);
            key("members").write(record.members);
            key("core_plans").write(record.core_plans);
            key("ranks").write(record.ranks);
            key("notes").write(record.notes);
        });
    }

    void write(const JobFile& job) {
        object([&] {
            key("format").write(job_format);
            key("version").write(job_version);
            key("run").write(job.run);
            key("form").write(job.is_outer ? "outer" : "inner");
            key("command").write(job.command);
            key("exit_status").write(job.exit_status);
            if (job.spawned_ranks) key("spawned_ranks").write(true);
            if (job.records_removed) key("records_removed").write(true);
        });
    }

    std::string text_;
};

}  // namespace

std::string text_of(const Record& record) { return Writer::line_of(record); }

std::string text_of(const JobFile& job) { return Writer::line_of(job); }

}  // namespace jobmeter::record
