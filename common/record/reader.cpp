#include <algorithm>
#include <cctype>
#include <cstring>

#include "common/record/field.hpp"
#include "common/record/lifted_rows.hpp"
#include "common/record/migration.hpp"
#include "common/record/record.hpp"

namespace jobmeter::record {
namespace {

constexpr size_t plain_row_length = 3, measured_row_head = 6, links_of_a_cha = 4;

// No agent writes more, and a damaged record must not make the merge take all memory.
constexpr size_t max_region_depth = 1024, max_counters = 256, max_name_length = 256, max_die_side = 32, max_chas = 256;

Machine parse_machine(const Field& field) {
    Machine machine{.processor = field["processor"].text(),
                    .model = field.optional("model", &Field::text),
                    .kernel = field["kernel"].text(),
                    .boot_id = field["boot_id"].text(),
                    .sockets = field["sockets"].number(),
                    .measured_sockets = field["measured_sockets"].list(&Field::number),
                    .cpus = field["cpus"].number(),
                    .job_cpus = field["job_cpus"].number()};
    field.each_member([&](const std::string& name, const Field& value) {
        if (value.json().is_number() && name != "sockets" && name != "cpus" && name != "job_cpus")
            machine.settings.emplace(name, value.amount());
    });
    return machine;
}

std::vector<RecordRegion> parse_regions(const Field& list) {
    std::vector<RecordRegion> regions(1);
    std::set<std::pair<unsigned, std::string>> seen;
    for (size_t i = 0; i < list.size(); ++i) {
        const Field field = list.at(i);
        const auto parent_field = field.find("parent");
        const unsigned parent = parent_field ? parent_field->below(i) + 1 : 0;
        regions.push_back({parent, regions[parent].depth + 1, field["name"].text()});
        if (regions.back().depth > max_region_depth) field.refuse(fmt::format("at most {} deep", max_region_depth));
        if (!seen.emplace(parent, regions.back().name).second) field.refuse("listed once");
    }
    return regions;
}

bool is_plain_name(std::string_view name, std::string_view also = {}) {
    const auto is_allowed = [&](unsigned char letter) {
        return (letter < 0x80 && std::isalnum(letter)) || letter == '_' || also.find(letter) != std::string_view::npos;
    };
    return name.size() <= max_name_length && std::ranges::all_of(name, is_allowed);
}

// Reports use a counter's name and unit in keys and columns, unquoted.
std::string checked_name(const std::string& name, const Field& field) {
    const std::string own = name.substr(name.starts_with(event_prefix) ? std::strlen(event_prefix) : 0);
    if (own.empty() || !is_plain_name(own))
        field.refuse(fmt::format("named by up to {} letters, digits and underscores", max_name_length));
    return name;
}

std::string parse_unit(const Field& field, std::string_view counter) {
    const CounterKind& kind = kind_named(counter);
    if (&kind != &unknown_kind && field.text() != kind.unit) field.refuse(fmt::format("\"{}\"", kind.unit));
    if (!is_plain_name(field.text(), "*/")) field.refuse("letters, digits, underscores, * and /");
    return field.text();
}

Counter parse_counter(const Field& field, std::string_view name, size_t columns) {
    Counter counter{.route = field["route"].text(),
                    .count = field["count"].count(),
                    .scale = field["scale"].amount(),
                    .gap_ns = field["gap_ns"].nanoseconds(),
                    .counted_fraction = field["counted_fraction"].amount(),
                    .unconfirmed = field["unconfirmed"].flag(),
                    .peak_per_s = field["peak_per_s"].amount(),
                    .shares = field["shares"].of_size(columns).list(&Field::amount),
                    .squares = field["squares"].amount(),
                    .timeline = field["timeline"].list(&Field::amount)};
    // Not in the list above: g++ 12 destroys a nested aggregate twice if a later initialiser throws.
    counter.description = {parse_unit(field["unit"], name), field["level"].flag(), field["period_ns"].nanoseconds(),
                           field.optional("part_of", &Field::text)};
    counter.stall.cause = Cause::stalled;
    counter.stall.reason = field["gap_reason"].text();
    counter.stall.remedy = "run again with no other monitor or profiler on the node";
    if (counter.stall.reason.empty()) counter.stall.reason = "the counter stood still or jumped";
    if (counter.scale <= 0) field["scale"].refuse("above 0");
    const CounterKind& kind = kind_named(name);
    const bool counts_whole_things = &kind != &unknown_kind && is_countable(kind.unit) && !counter.description.is_level;
    if (counts_whole_things && field["scale"].count() == 0) field["scale"].refuse("a whole number");
    return counter;
}

Mesh parse_mesh(const Field& field) {
    Mesh mesh;
    const auto tile = [&](const Field& row, const Field& column) {
        return Tile{static_cast<unsigned>(row.below(mesh.layout->rows)),
                    static_cast<unsigned>(column.below(mesh.layout->columns))};
    };
    mesh.capid6 = field.optional("capid6", &Field::text);
    if (const auto layout = field.find("layout")) {
        mesh.layout.emplace();
        mesh.layout->rows = (*layout)["rows"].below(max_die_side + 1);
        mesh.layout->columns = (*layout)["columns"].below(max_die_side + 1);
        const Field controllers = (*layout)["memory_controllers"];
        if (controllers.size() > max_chas) controllers.refuse(fmt::format("a list of at most {}", max_chas));
        mesh.layout->memory_controllers =
            controllers.list([&](const Field& pair) { return tile(pair.of_size(2).at(0), pair.at(1)); });
    } else if (const auto why = field.find("why_no_layout")) {
        mesh.why_no_layout = Absent{(*why)["reason"].text(), (*why)["remedy"].text()};
    }
    mesh.bytes_per_count = field["scale"].number();
    if (!mesh.bytes_per_count) field["scale"].refuse("above 0");
    if (field["chas"].size() > max_chas) field["chas"].refuse(fmt::format("a list of at most {}", max_chas));
    mesh.chas = field["chas"].list([&](const Field& entry) {
        Cha cha{entry["cha"].number()};
        if (mesh.layout) cha.tile = tile(entry["row"], entry["column"]);
        cha.counts = entry["counts"].of_size(links_of_a_cha).list(&Field::count);
        return cha;
    });
    return mesh;
}

RecordTimeline parse_timeline(const Field& field, size_t columns) {
    return {field["step_ns"].nanoseconds(),
            field["columns"].list([&](const Field& column) { return static_cast<unsigned>(column.below(columns)); })};
}

UncountedByName parse_unavailable(const Field& list) {
    UncountedByName unavailable;
    for (size_t i = 0; i < list.size(); ++i) {
        const Field field = list.at(i);
        const std::string name = checked_name(field["counter"].text(), field["counter"]);
        Uncounted why;
        why.reason = field["reason"].text();
        if (why.reason.empty()) why.reason = "the agent could not count it, and gave no reason";
        why.remedy = field["remedy"].text();
        why.cause = cause_named(field.optional("cause", &Field::text).value_or(""));
        const auto unit_field = field.find("unit");
        why.unit = unit_field ? parse_unit(*unit_field, name) : std::string{kind_named(name).unit};
        unavailable.emplace(name, std::move(why));
    }
    return unavailable;
}

Split parse_split(const Field& field, size_t columns) {
    const auto by_column = [&](std::string_view key) { return field[key].of_size(columns).list(&Field::amount); };
    const auto as_amount = [](const Field& count) { return static_cast<double>(count.count()); };
    const auto mixing = [&](const Field& pair) {
        const unsigned second = pair.of_size(3).at(1).below(columns);
        return Mixing{static_cast<unsigned>(pair.at(0).below(second)), second, pair.at(2).amount()};
    };
    return Split{.samples = as_amount(field["samples"]),
                 .seconds = by_column("seconds"),
                 .own = by_column("own"),
                 .apart = by_column("apart"),
                 .calls = field["calls"].of_size(columns).list(as_amount),
                 .thread_seconds = by_column("thread_seconds"),
                 .mixed = field["mixed"].list(mixing)};
}

World parse_world(const Field& field) {
    return {field["id"].text(), field.optional("size", &Field::number), field["launcher"].text(),
            field.optional("provisional", &Field::flag)};
}

CoreUnit parse_core_unit(const Field& field) {
    const auto event = [](const Field& name) { return checked_name(name.text(), name); };
    return {field["method"].text(), field["width"].number(),
            field["groups"].list([&](const Field& group) { return group.list(event); })};
}

CorePlan parse_core_plan(const Field& field) {
    CorePlan plan{.units = field["units"].list(parse_core_unit),
                  .smt = field["smt"].flag(),
                  .exclude_kernel = field["exclude_kernel"].flag(),
                  .nominal_hz = field.optional("nominal_hz", &Field::amount),
                  .unavailable = parse_unavailable(field["unavailable"])};
    for (const CoreUnit& core : plan.units) {
        if (plan.units.size() > 1 && core.groups.size() != 1) field["units"].refuse("of one group each");
    }
    return plan;
}

size_t values_of_a_reading(const CorePlan& plan) {
    size_t count = 0;
    for (const CoreUnit& core : plan.units) {
        for (const auto& group : core.groups) count += 2 + group.size();  // with its times enabled and running
    }
    return count;
}

PackedCounts parse_rows(const Field& list, size_t region_count, size_t value_count) {
    std::vector<Count> rows;
    rows.reserve(std::min(list.size(), region_count) * (1 + measured_row_head));
    std::vector<bool> seen(region_count);
    for (size_t i = 0; i < list.size(); ++i) {
        const Field row = list.at(i);
        const size_t length = row.size();
        if (length != plain_row_length) row.of_size(measured_row_head + value_count);
        const size_t region = row.at(0).below(region_count);
        if (seen[region]) row.refuse("the only row of its region");
        seen[region] = true;
        rows.push_back(length);
        for (size_t at = 0; at < length; ++at) {
            rows.push_back(at >= 2 && at < measured_row_head ? row.at(at).nanoseconds() : row.at(at).count());
        }
    }
    return PackedCounts{rows};
}

// The same checks as parse_rows, which then gets to say what is wrong.
PackedCounts check_lifted_rows(const std::vector<Count>& rows, size_t region_count, size_t value_count) {
    std::vector<bool> seen(region_count);
    for (size_t at = 0; at < rows.size(); at += 1 + rows[at]) {
        const auto row = std::span{rows}.subspan(at + 1, static_cast<size_t>(rows[at]));
        bool valid = (row.size() == plain_row_length || row.size() == measured_row_head + value_count) &&
                     row[0] < region_count && !seen[row[0]];
        for (size_t i = 2; i < std::min(row.size(), measured_row_head); ++i)
            valid = valid && row[i] < nanoseconds_limit;
        if (!valid) throw Damage("has a wrong row");
        seen[row[0]] = true;
    }
    return PackedCounts{rows};
}

// `lifted` is null where the rows are in the document.
Rank parse_rank(const Field& field, const Record& record, const LiftedRows* lifted) {
    Rank rank{.id = {static_cast<unsigned>(field["world"].below(record.worlds.size())), field["rank"].number()},
              .provisional = field["provisional"].flag(),
              .ended = field["ended"].flag(),
              .exit_status = field.optional("exit_status", &Field::status),
              .start_ns = field.optional("start_ns", &Field::nanoseconds).value_or(0),
              .time_ns = field["time_ns"].nanoseconds(),
              .cpu_age_ns = field["cpu_age_ns"].nanoseconds(),
              .marked_ns = field["marked_ns"].nanoseconds(),
              .marker_ns = field["marker_ns"].nanoseconds(),
              .cpu_ns = field.optional("cpu_ns", &Field::nanoseconds),
              .core = field["core"].list(&Field::count)};
    if (const auto plan = field.find("core_plan")) rank.core_plan = plan->below(record.core_plans.size());
    const size_t value_count = rank.core_plan ? values_of_a_reading(record.core_plans[*rank.core_plan]) : 0;
    if (!rank.core.empty()) field["core"].of_size(value_count);
    const Field rows = field["regions"];
    const size_t region_count = record.regions.size() - 1;
    rank.rows =
        lifted ? check_lifted_rows(lifted->of_ranks[rows.below(lifted->of_ranks.size())], region_count, value_count)
               : parse_rows(rows, region_count, value_count);
    return rank;
}

Record parse_record_text(std::string_view text, const LiftedRows* lifted) {
    nlohmann::json document = parse_document(text, record_format, nullptr, record_version);
    migrate(document);
    const Field root{document};
    Record record;
    record.run = root["run"].text();
    record.host = root["host"].text();
    record.id = root["id"].text();
    const Field device = root["device"];
    record.device = {device["kind"].text(), device["id"].text()};
    record.sequence = root["sequence"].count();
    record.finished = root["finished"].flag();
    if (record.device.kind != socket_kind) return record;

    record.socket = device["id"].number();
    record.machine = parse_machine(root["machine"]);
    record.start_ns = root["start_ns"].nanoseconds();
    record.time_ns = root["time_ns"].nanoseconds();
    record.agent_cpu_ns = root["agent_cpu_ns"].nanoseconds();
    record.busy_ns = root.optional("busy_ns", &Field::nanoseconds);
    record.regions = parse_regions(root["regions"]);

    const size_t columns = record.regions.size() + 1;
    root["counters"].each_member([&](const std::string& name, const Field& field) {
        record.counters.emplace(checked_name(name, field), parse_counter(field, name, columns));
    });
    if (const auto mesh = root.find("mesh")) record.mesh = parse_mesh(*mesh);
    record.timeline = parse_timeline(root["timeline"], columns);
    record.unavailable = parse_unavailable(root["unavailable"]);
    record.split = parse_split(root["split"], columns);

    record.worlds = root["worlds"].list(parse_world);
    record.members = root["members"].list([&](const Field& pair) {
        return RankId{static_cast<unsigned>(pair.of_size(2).at(0).below(record.worlds.size())), pair.at(1).number()};
    });
    record.core_plans = root["core_plans"].list(parse_core_plan);
    record.ranks = root["ranks"].list([&](const Field& field) { return parse_rank(field, record, lifted); });
    record.notes = root["notes"].list([](const Field& field) {
        return Note{field["kind"].text(), field["name"].text(), field["count"].count()};
    });
    if (record.counters.size() + record.unavailable.size() + core_events_of(record).size() > max_counters)
        throw Damage(fmt::format("has over {} counters", max_counters));
    return record;
}

}  // namespace

std::vector<RegionRow> region_rows(const std::vector<Count>& unpacked) {
    std::vector<RegionRow> rows;
    for (std::span<const Count> rest{unpacked}; !rest.empty();) {
        const auto cells = rest.subspan(1, static_cast<size_t>(rest[0]));
        rest = rest.subspan(1 + cells.size());
        RegionRow& row = rows.emplace_back();
        row.region = static_cast<unsigned>(cells[0]) + 1;
        row.calls = cells[1];
        row.time_ns = cells[2];
        if (cells.size() == plain_row_length) continue;
        row.visits = cells[3];
        row.window_ns = cells[4];
        row.unmeasured_ns = cells[5];
        row.values = cells.subspan(measured_row_head);
    }
    return rows;
}

std::set<std::string> core_events_of(const Record& record) {
    std::set<std::string> events;
    for (const CorePlan& plan : record.core_plans) {
        for (const auto& [name, why] : plan.unavailable) events.insert(name);
        for (const CoreUnit& core : plan.units) {
            for (const auto& group : core.groups) events.insert(group.begin(), group.end());
        }
    }
    std::erase_if(events, [](const std::string& name) { return !name.starts_with(event_prefix); });
    return events;
}

Record parse_record(std::string_view text) {
    if (const auto lifted = lift_rows(text)) {
        try {
            return parse_record_text(lifted->rest, &*lifted);
        } catch (const Damage&) {
            // Only the text as it is gives the right place.
        }
    }
    return parse_record_text(text, nullptr);
}

JobFile parse_job_file(std::string_view text) {
    const nlohmann::json document = parse_document(text, job_format, nullptr, job_version);
    const Field root{document};
    return {root["run"].text(),
            root.optional("form", &Field::text) == "outer",
            root["command"].list(&Field::text),
            root.optional("exit_status", &Field::status),
            root.optional("spawned_ranks", &Field::flag).value_or(false),
            root.optional("records_removed", &Field::flag).value_or(false)};
}

}  // namespace jobmeter::record
