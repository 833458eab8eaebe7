// Records as docs/records.md describes them, checked but not interpreted. Text is decoded to its bytes.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "merge/base/quantities.hpp"
#include "merge/input/packed_counts.hpp"

namespace jobmeter::merge {

inline constexpr size_t max_record_bytes = size_t{256} << 20;
inline constexpr int max_json_depth = 32;
inline constexpr unsigned max_region_depth = 1024;
inline constexpr size_t max_events = 16, max_event_name = 256, max_die_side = 32, max_chas = 256;

struct JobFile {
    std::string run;
    std::vector<std::string> command;
    std::optional<int> exit_status;
    bool spawned_ranks = false, records_removed = false;
};

struct Machine {
    std::string processor;
    std::optional<std::string> model;
    std::string kernel, boot_id;
    unsigned sockets = 0;
    std::vector<unsigned> measured_sockets;
    unsigned cpus = 0, job_cpus = 0;
    std::optional<double> uncore_min_hz, uncore_max_hz, requested_uncore_min_hz, requested_uncore_max_hz;
};

// Region 0 is the whole run, so the file's region i is region i + 1 here. Parents come first.
struct RecordRegion {
    unsigned parent = 0;
    unsigned depth = 0;
    std::string name;
};

struct Counter {
    std::string route;
    Count count = 0;
    double scale = 1;
    uint64_t gap_ns = 0;
    Absent stall;  // why it did not count in gap_ns
    double counted_fraction = 1;
    bool unconfirmed = false;
    double peak_per_s = 0;
    std::vector<double> shares;
    double squares = 0;
    std::vector<double> timeline;
};

struct RecordTimeline {
    uint64_t step_ns = 0;
    std::vector<unsigned> columns;  // of the split: the longest in each step
};

struct Tile {
    unsigned row = 0, column = 0;
};

struct DieLayout {
    unsigned rows = 0, columns = 0;
    std::vector<Tile> memory_controllers;
};

inline constexpr auto mesh_directions = quantities_from<Quantity::mesh_up, Quantity::mesh_right>();

struct Cha {
    unsigned number = 0;
    std::optional<Tile> tile;
    std::vector<Count> counts;  // inbound, for each of mesh_directions
};

struct Mesh {
    std::optional<std::string> capid6;
    std::optional<DieLayout> layout;
    std::optional<Absent> why_no_layout;
    unsigned bytes_per_count = 0;
    std::vector<Cha> chas;
};

struct Mixing {
    unsigned first = 0, second = 0;
    double seconds = 0;
};

struct Split {
    static constexpr unsigned gaps_column = 1;
    static unsigned region_of(size_t column) { return column ? column - 1 : 0; }

    double samples = 0;
    std::vector<double> seconds, own, apart, calls, thread_seconds;
    std::vector<Mixing> mixed;
};

struct World {
    std::string id;
    std::optional<unsigned> size;
    std::string launcher;
    std::optional<bool> provisional;
    bool is_repeat = false;  // of an earlier launch with the same id
};

// In a record `world` is an index into its own worlds, and in a Run into the run's.
struct RankId {
    unsigned world = 0, rank = 0;
    auto operator<=>(const RankId&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads <=>
};

struct CoreUnit {
    std::string method;
    unsigned width = 0;
    std::vector<std::vector<std::string>> groups;
};

struct CorePlan {
    std::vector<CoreUnit> units;
    bool smt = false, exclude_kernel = false;
    std::optional<double> nominal_hz;
    std::map<std::string, Absent, std::less<>> unavailable;
    size_t value_count = 0;
};

// One row of a rank's `regions`. `values` is empty where no core counters were read.
struct RegionRow {
    unsigned region = 0;
    Count calls = 0;
    uint64_t time_ns = 0, visits = 0, window_ns = 0, unmeasured_ns = 0;
    std::span<const Count> values;
};

struct Rank {
    RankId id;
    bool provisional = false, ended = false;
    std::optional<int> exit_status;
    uint64_t time_ns = 0, cpu_age_ns = 0, marked_ns = 0, marker_ns = 0;
    std::optional<uint64_t> cpu_ns;
    std::optional<unsigned> core_plan;
    std::vector<Count> core;
    PackedCounts rows;  // each row's length, then the row as in the file
};

// The rows of `Rank::rows.unpack()`, which must outlive them.
std::vector<RegionRow> region_rows(const std::vector<Count>& unpacked);

struct Note {
    std::string kind, name;
    Count count = 0;
};

struct Record {
    std::string run, host, id;
    unsigned socket = 0;
    Count sequence = 0;
    bool finished = false;
    Machine machine;
    uint64_t start_ns = 0, time_ns = 0, agent_cpu_ns = 0;
    std::optional<uint64_t> busy_ns;
    std::vector<RecordRegion> regions;
    ByCounter<std::optional<Counter>> counters;
    std::map<std::string, Counter> events;  // until taking stock of the run gives each its place in `counters`
    std::optional<Mesh> mesh;
    RecordTimeline timeline;
    std::map<std::string, Absent, std::less<>> unavailable;
    Split split;
    std::vector<World> worlds;
    std::vector<RankId> members;
    std::vector<CorePlan> core_plans;
    std::vector<Rank> ranks;
    std::vector<Note> notes;
};

// The user's events, counted or not, by name: whether each is a core's.
std::map<std::string, bool> events_of(const Record& record);

// what() says what is wrong with a file, as in "is empty".
struct Damage : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Both throw Damage.
Record parse_record(std::string_view text);
JobFile parse_job_file(std::string_view text);

}  // namespace jobmeter::merge
