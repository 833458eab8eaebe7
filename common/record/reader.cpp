#include <algorithm>
#include <cctype>
#include <cstring>

#include "common/os/cpu_set.hpp"
#include "common/record/field.hpp"
#include "common/record/fields.hpp"
#include "common/record/migration.hpp"

namespace jobmeter::record {
namespace {

constexpr size_t plain_row_length = 3, measured_row_head = 6, links_of_a_cha = 4;

// No agent writes more, and a damaged record must not make the merge take all memory.
constexpr size_t max_region_depth = 1024, max_counters = 256, max_name_length = 256, max_die_side = 32, max_chas = 256;
constexpr size_t max_alike = 256, max_functions = 4096;

bool is_plain_name(std::string_view name, std::string_view also = {}) {
    const auto is_allowed = [&](unsigned char letter) {
        return (letter < 0x80 && std::isalnum(letter)) || letter == '_' || also.find(letter) != std::string_view::npos;
    };
    return name.size() <= max_name_length && std::ranges::all_of(name, is_allowed);
}

// Reports use a counter's name and unit in keys and columns, unquoted.
void check_name(const std::string& name, const Field& field) {
    const std::string own = name.substr(name.starts_with(event_prefix) ? std::strlen(event_prefix) : 0);
    if (own.empty() || !is_plain_name(own))
        field.refuse(fmt::format("named by up to {} letters, digits and underscores", max_name_length));
}

void check_unit(const Field& field, std::string_view counter) {
    const CounterKind& kind = kind_named(counter);
    if (&kind != &unknown_kind && field.text() != kind.unit) field.refuse(fmt::format("\"{}\"", kind.unit));
    if (const DeviceCounter* known = device_counter_named(counter); known && field.text() != known->unit)
        field.refuse(fmt::format("\"{}\"", known->unit));
    if (!is_plain_name(field.text(), "*/")) field.refuse("letters, digits, underscores, * and /");
}

size_t columns_of(const Record& record) { return record.regions.size() + 1; }

// The checks of consistency, which also fill in what the file does not spell. Each is called when its value has been
// read from `field`, and `record` has the fields that come before that.
void check(const Field& /*field*/, auto& /*value*/, const Record& /*record*/) {}

void check(const Field& field, Labels& labels, const Record& /*record*/) {
    for (const auto& label : labels) {
        if (!is_label_key(label.first)) field.refuse("keyed by the names of labels");
    }
}

void check(const Field& field, Machine& machine, const Record& /*record*/) {
    field.each_member([&](const std::string& name, const Field& value) {
        if (value.is_number()) machine.settings[name] = value.amount();
    });
    fields(machine, [&](const char* key, auto&&...) { machine.settings.erase(key); });
}

void check(const Field& list, std::vector<RecordRegion>& regions, const Record& /*record*/) {
    regions.emplace(regions.begin());
    std::set<std::pair<unsigned, std::string_view>> seen;
    for (size_t i = 0; i < list.size(); ++i) {
        const Field field = list.at(i);
        RecordRegion& region = regions[i + 1];
        if (region.parent) field["parent"].below(i);
        region.depth = regions[region.parent].depth + 1;
        if (region.depth > max_region_depth) field.refuse(fmt::format("at most {} deep", max_region_depth));
        if (!seen.emplace(region.parent, region.name).second) field.refuse("listed once");
    }
}

void check(const Field& field, Counter& counter, const Record& record) {
    field["shares"].of_size(columns_of(record));
    if (!counter.by_misses.empty()) {
        for (const char* key : {"by_misses", "error_by_misses"}) field[key].of_size(columns_of(record));
    }
    if (counter.scale <= 0) field["scale"].refuse("above 0");
    counter.stall.cause = Cause::stalled;
    counter.stall.remedy = counter.route == "hwmon"
                               ? "run again, and if it recurs, ask an administrator to check the firmware"
                               : "run again with no other monitor or profiler on the node";
    if (counter.stall.reason.empty()) counter.stall.reason = "the counter stood still or jumped";
}

void check(const Field& by_name, decltype(Record::counters)& counters, const Record& /*record*/) {
    by_name.each_member([&](const std::string& name, const Field& field) {
        const Counter& counter = counters.at(name);
        check_name(name, field);
        check_unit(field["unit"], name);
        const CounterKind& kind = kind_named(name);
        const bool counts_things = &kind != &unknown_kind && is_countable(kind.unit) && !counter.description.is_level;
        if (counts_things && field["scale"].count() == 0) field["scale"].refuse("a whole number");
    });
}

void check(const Field& field, NamedUncounted& entry, const Record& /*record*/) {
    auto& [name, why] = entry;
    check_name(name, field["counter"]);
    if (why.reason.empty()) why.reason = "the agent could not count it, and gave no reason";
    if (const auto unit_field = field.find("unit")) return check_unit(*unit_field, name);
    why.unit = kind_named(name).unit;
}

void check(const Field& field, DieLayout& layout, const Record& /*record*/) {
    field["rows"].below(max_die_side + 1);
    field["columns"].below(max_die_side + 1);
    field["memory_controllers"].at_most(max_chas).each([&](const Field& tile) {
        tile.at(0).below(layout.rows);
        tile.at(1).below(layout.columns);
    });
}

void check(const Field& field, Mesh& mesh, const Record& /*record*/) {
    if (!mesh.bytes_per_count) field["scale"].refuse("above 0");
    if (mesh.layout) mesh.why_no_layout.reset();
    for (Cha& cha : mesh.chas) {
        if (!mesh.layout) cha.row = cha.column = std::nullopt;
    }
    field["chas"].at_most(max_chas).each([&](const Field& cha) {
        cha["counts"].of_size(links_of_a_cha);
        if (!mesh.layout) return;
        cha["row"].below(mesh.layout->rows);
        cha["column"].below(mesh.layout->columns);
    });
}

void check(const Field& field, RecordTimeline& /*timeline*/, const Record& record) {
    field["columns"].each([&](const Field& column) { column.below(columns_of(record)); });
}

void check_pairs(const Field& list, size_t columns) {
    list.each([&](const Field& pair) { pair.at(0).below(pair.at(1).below(columns)); });
}

void check(const Field& field, Kinds& kinds, const Record& record) {
    field["columns"].each([&](const Field& column) { column.below(columns_of(record)); });
    if (kinds.columns.empty()) field["columns"].refuse("a list of one kind or more");
    for (const char* key : {"seconds", "own", "doubt"}) field[key].of_size(kinds.columns.size());
    check_pairs(field["mixed"], kinds.columns.size());
    check_pairs(field["alike"].at_most(max_alike), kinds.columns.size());
}

void check(const Field& field, Split& /*split*/, const Record& record) {
    for (const char* key : {"seconds", "own", "apart", "calls", "thread_seconds"})
        field[key].of_size(columns_of(record));
    check_pairs(field["mixed"], columns_of(record));
}

void check(const Field& field, Functions& functions, const Record& record) {
    const size_t columns = functions.seconds.size();
    const Field list = field["list"];
    list.at_most(max_functions);
    field["seconds"].at_most(max_functions);
    if (columns < Functions::first_own_column) field["seconds"].refuse("a list of two columns or more");
    field["own"].of_size(columns);
    check_pairs(field["mixed"], columns);
    field["counters"].each_member([&](const std::string&, const Field& sums) { sums["shares"].of_size(columns); });
    std::set<unsigned> taken{Functions::unsampled_column, Functions::shared_column};
    for (size_t i = 0; i < functions.list.size(); ++i) {
        const Field entry = list.at(i);
        if (functions.list[i].region) entry["region"].below(record.regions.size() - 1);
        if (functions.list[i].column && !taken.insert(entry["column"].below(columns)).second)
            entry["column"].refuse("the function's own");
    }
}

void check(const Field& field, RankId& /*member*/, const Record& record) { field.at(0).below(record.worlds.size()); }

void check(const Field& field, WaitRow& /*row*/, const Record& record) { field.at(0).below(record.regions.size() - 1); }

void check(const Field& field, Usage& usage, const Record& /*record*/) {
    if (!is_cpu_list(usage.cpus)) field["cpus"].refuse("a list of CPUs in ascending order, such as 0-3,8");
}

void check(const Field& field, Caller& /*caller*/, const Record& record) {
    field["region"].below(record.regions.size() - 1);
}

void check(const Field& field, Ending& ending, const Record& record) {
    if (ending.region) field["region"].below(record.regions.size() - 1);
}

void check(const Field& field, TurnsRow& /*row*/, const Record& record) {
    field.at(0).below(record.regions.size() - 1);
}

void check(const Field& field, ThreadRow& row, const Record& record) {
    field.at(0).below(record.regions.size() - 1);
    if (!row.threads) field.at(1).refuse("above 0");
}

void check(const Field& field, CoreUnit& /*core*/, const Record& /*record*/) {
    field["groups"].each(
        [](const Field& group) { group.each([](const Field& name) { check_name(name.text(), name); }); });
}

void check(const Field& field, CorePlan& plan, const Record& /*record*/) {
    for (const CoreUnit& core : plan.units) {
        if (plan.units.size() > 1 && core.groups.size() != 1) field["units"].refuse("of one group each");
    }
}

size_t values_of_a_reading(const CorePlan& plan) {
    size_t count = 0;
    for (const CoreUnit& core : plan.units) {
        for (const auto& group : core.groups) count += 2 + group.size();  // with its times enabled and running
    }
    return count;
}

size_t values_of_a_reading(const Rank& rank, const Record& record) {
    return rank.core_plan ? values_of_a_reading(record.core_plans[*rank.core_plan]) : 0;
}

void check(const Field& field, Rank& rank, const Record& record) {
    field["world"].below(record.worlds.size());
    if (rank.core_plan) field["core_plan"].below(record.core_plans.size());
    if (!rank.core.empty()) field["core"].of_size(values_of_a_reading(rank, record));
    for (size_t i = 0; i < rank.spots.size(); ++i) {
        const Field spots = field["spots"];
        spots.at(i)["values"].of_size(values_of_a_reading(rank, record));
    }
    if (!rank.function_us.empty()) field["function_us"].of_size(record.functions ? record.functions->list.size() : 0);
    if (rank.workers) std::ranges::sort(rank.workers->regions, {}, &WorkerVisits::region);
}

void check(const Field& root, Record& record, const Record& /*itself*/) {
    if (record.device.kind == socket_kind) record.socket = root["device"]["id"].number();
    for (const auto& [name, counter] : record.counters) {
        if (record.split.kinds) root["counters"][name]["kind_shares"].of_size(record.split.kinds->columns.size());
    }
    if (record.counters.size() + record.unavailable.size() + core_events_of(record).size() > max_counters)
        throw Damage(fmt::format("has over {} counters", max_counters));
}

PackedCounts parse_rows(const Field& list, size_t region_count, size_t value_count) {
    size_t cells = 0;
    list.each([&](const Field& row) { cells += 1 + row.size(); });
    std::vector<Count> rows(cells);
    std::vector<bool> seen(region_count);
    Count* next = rows.data();
    list.each([&](const Field& row) {
        const size_t length = row.size();
        if (length != plain_row_length) row.of_size(measured_row_head + value_count);
        const size_t region = row.at(0).below(region_count);
        if (seen[region]) row.refuse("the only row of its region");
        seen[region] = true;
        *next++ = length;
        for (size_t at = 0; at < length; ++at)
            *next++ = at >= 2 && at < measured_row_head ? row.at(at).nanoseconds() : row.at(at).count();
    });
    return PackedCounts{rows};
}

// Follows the lists of fields.hpp.
struct Reader {
    void read(const Field& field, auto&& value) const {
        take(field, value);
        check(field, value, record);
    }

    static void take(const Field& field, bool& flag) { flag = field.flag(); }
    static void take(const Field& field, int& status) { status = field.status(); }
    static void take(const Field& field, unsigned& number) { number = field.number(); }
    static void take(const Field& field, uint64_t& nanoseconds) { nanoseconds = field.nanoseconds(); }
    static void take(const Field& field, Count& count) { count = field.count(); }
    static void take(const Field& field, double& amount) { amount = field.amount(); }
    static void take(const Field& field, std::string& text) { text = field.text(); }
    static void take(const Field& field, Cause& cause) { cause = cause_named(field.text()); }
    static void take(const Field& field, Users& users) {
        const auto* found = std::ranges::find(users_names, field.text());
        users = found == std::end(users_names) ? Users::unknown : static_cast<Users>(found - users_names);
    }
    static void take(const Field& field, AsParent<unsigned> parent) { parent.member = field.number() + 1; }
    static void take(const Field& field, AsForm<bool> form) { form.member = field.text() == "outer"; }
    static void take(const Field& field, AsCounts<double> count) { count.member = static_cast<double>(field.count()); }
    static void take(const Field& list, AsCounts<std::vector<double>> counts) {
        counts.member = list.list([](const Field& field) { return static_cast<double>(field.count()); });
    }
    // Their length follows from the rank's core plan, so they are read with the rank.
    static void take(const Field& /*list*/, PackedCounts& /*rows*/) {}

    template <class Value>
    void take(const Field& field, std::optional<Value>& value) const {
        read(field, value.emplace());
    }
    template <class Item>
    void take(const Field& list, std::vector<Item>& items) const {
        items.reserve(list.size());
        list.each([&](const Field& field) { read(field, items.emplace_back()); });
    }
    template <class Value>
    void take(const Field& object, std::map<std::string, Value, std::less<>>& by_name) const {
        object.each_member([&](const std::string& name, const Field& field) { read(field, by_name[name] = {}); });
    }
    void take(const Field& list, UncountedByName& by_name) const {
        std::vector<NamedUncounted> entries;
        take(list, entries);
        by_name.insert(entries.begin(), entries.end());
    }
    template <HasCells Owner>
    void take(const Field& list, Owner& owner) const {
        list.of_size(std::tuple_size_v<decltype(cells(owner))>);
        std::apply([&, at = 0](auto&... cell) mutable { (read(list.at(at++), cell), ...); }, cells(owner));
    }
    template <HasFields Owner>
    void take(const Field& object, Owner& owner) const {
        fields(owner, [&](std::string_view key, auto&& value, Presence presence = required) {
            constexpr bool is_optional = requires { value.has_value(); };
            if (presence == required && !is_optional) return read(object[key], value);
            if (const auto field = object.find(key)) read(*field, value);
        });
    }
    void read(const Field& object, Rank& rank) const {
        read<Rank&>(object, rank);
        rank.rows = parse_rows(object["regions"], record.regions.size() - 1, values_of_a_reading(rank, record));
    }

    const Record& record;
};

}  // namespace

std::vector<RegionRow> region_rows(const std::vector<Count>& unpacked) {
    std::vector<RegionRow> rows;
    rows.reserve(unpacked.size() / (1 + plain_row_length));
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
    Document document{text};
    Field{document}.check_format(record_format, record_version);
    migrate(document);
    Record record;
    Reader{record}.read(Field{document}, record);
    return record;
}

JobFile parse_job_file(std::string_view text) {
    const Document document{text};
    Field{document}.check_format(job_format, job_version);
    JobFile job;
    Reader{Record{}}.read(Field{document}, job);
    return job;
}

}  // namespace jobmeter::record
