// A record as docs/records.md describes it: what an agent fills in and the merge reads. Text is its plain bytes here.
// A new member reaches the file by a line in fields.hpp.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/record/allocation.hpp"
#include "common/record/counters.hpp"
#include "common/record/device_counters.hpp"
#include "common/record/labels.hpp"
#include "common/record/missing.hpp"
#include "common/record/packed_counts.hpp"

namespace jobmeter::record {

inline constexpr std::string_view record_format = "jobmeter-record", job_format = "jobmeter-job";
inline constexpr unsigned record_version = 2, job_version = 1;

struct JobFile {
    std::string run;
    bool is_outer = false;
    std::vector<std::string> command;
    std::optional<int> exit_status;
    uint64_t spawns = 0;         // that `jobmeter run` saw the launcher make
    bool spawned_ranks = false;  // in older files, in place of that number
    bool records_removed = false;
    uint64_t largest_process_bytes = 0;  // of a command without a launcher, as the kernel told its parent
    std::optional<uint64_t> start_unix_ns;
    std::string user, batch_id, account;  // empty where they are not known
    Labels labels;
    std::string cluster, partition;  // of the batch system; empty too where they are not known
};

inline constexpr std::string_view socket_kind = "socket";

// How a GPU's members were found.
enum class Users {
    seen,          // in the driver's lists
    by_variables,  // such as CUDA_VISIBLE_DEVICES, since those lists did not tell
    unknown,       // the driver cannot be asked, so any rank may have used it
    hidden,        // the batch system keeps it from the job
};
inline constexpr std::string_view users_names[] = {"seen", "by_variables", "unknown", "hidden"};

// What a record is of, on its host.
struct Device {
    bool has_sensors() const { return kind == gpu_kind || kind == node_kind; }

    std::string kind, id;

    // The rest is a GPU's or a node meter's.
    std::string name;
    std::string covers;             // in words, where that is not one whole GPU and nothing else
    std::vector<std::string> dies;  // their PCI addresses, if it has several
    Users users = Users::seen;
    bool shared = false;  // with processes that are not the job's
    std::optional<uint64_t> peak_memory_bytes;
    std::optional<double> power_limit_w;
};

struct Machine {
    std::optional<double> setting(std::string_view name) const {
        const auto found = settings.find(name);
        return found == settings.end() ? std::nullopt : std::optional{found->second};
    }

    std::string processor;
    std::optional<std::string> model;
    std::string kernel, boot_id;
    unsigned sockets = 0;
    std::vector<unsigned> measured_sockets;
    unsigned cpus = 0, job_cpus = 0;
    unsigned numa_nodes = 0, numa_nodes_used = 0;         // of this socket, and those of them in which ranks may run
    std::map<std::string, double, std::less<>> settings;  // of the controls: as found, and as requested
    std::optional<Allocation> allocation;
};

// Region 0 is the whole run, so the file's region i is region i + 1 here. Parents come first.
struct RecordRegion {
    unsigned parent = 0;
    unsigned depth = 0;
    std::string name;
    // Set in the regions that the merge makes of a record's functions. Empty where they are of several libraries.
    std::optional<std::string> library;
};

// All that a merge must know of a counter that it has never heard of.
struct Description {
    static Description of(const CounterKind& kind) {
        return {std::string{kind.unit}, kind.is_level, kind.period_ns,
                kind.part_of.empty() ? std::nullopt : std::optional{std::string{kind.part_of}}};
    }

    std::string unit;                    // of count x scale
    bool is_level = false;               // the hardware gives a level, such as watts, which the agent integrates
    uint64_t period_ns = 0;              // how often the hardware moves it; 0 for all the time
    std::optional<std::string> part_of;  // the counter that contains it
};

struct Counter {
    Description description;
    std::string route;
    Count count = 0;
    double scale = 1;
    uint64_t gap_ns = 0;
    Absent stall;  // why it did not count in gap_ns
    double counted_fraction = 1;
    bool unconfirmed = false;
    double peak_per_s = 0;
    uint64_t offset_ns = 0, longest_offset_ns = 0;  // between its reads and those of the markers; the first is the mean
    std::vector<double> shares;
    std::vector<double> kind_shares, by_misses, error_by_misses;
    double squares = 0;
    std::vector<double> timeline;
};

struct Uncounted : Absent {
    std::string unit;
};
using UncountedByName = std::map<std::string, Uncounted, std::less<>>;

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

struct Cha {
    unsigned number = 0;
    std::optional<unsigned> row, column;  // where the layout is known
    std::vector<Count> counts;            // inbound and travelling up, down, left and right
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

// Two kinds of visit to different regions, at nearly one pace.
struct Likeness {
    unsigned first = 0, second = 0;
    double distance = 0;
};

// The sums of a Split once more, with a column for each kind of visit.
struct Kinds {
    std::vector<unsigned> columns;  // of the Split: whose kind each is
    std::vector<double> seconds, own;
    std::vector<Mixing> mixed;
    std::vector<double> doubt;
    std::vector<Likeness> alike;
};

struct Split {
    static constexpr unsigned between_column = 1;
    static unsigned region_of(size_t column) { return column ? column - 1 : 0; }

    double samples = 0;
    std::vector<double> seconds, own, apart, calls, thread_seconds;
    std::vector<Mixing> mixed;
    std::optional<Kinds> kinds;
};

// The samples of one function, inside one region.
struct Function {
    unsigned region = 0;  // 0 is the whole run
    std::string name;     // empty for all small ones of the library
    std::string library;  // empty too for those of all further libraries
    // On the socket's mean rank. In `brief_seconds` it took turns with others faster than the samples came.
    double seconds = 0, brief_seconds = 0, entries = 0;
    double variance = 0;                // of its time, over the square of that time
    std::optional<unsigned> column;     // of the functions' split
    std::optional<unsigned> as_region;  // which the merge has made of it
};

struct FunctionShares {
    std::vector<double> shares;
    double squares = 0;
};

// What --functions adds. Its sums are like a Split's, with columns of their own.
struct Functions {
    static constexpr unsigned unsampled_column = 0, shared_column = 1, first_own_column = 2;

    uint64_t period_ns = 0;
    std::vector<Function> list;
    double samples = 0;
    std::vector<double> seconds, own;
    std::vector<Mixing> mixed;
    std::map<std::string, FunctionShares, std::less<>> counters;
};

struct World {
    std::string id;
    std::optional<unsigned> size;
    std::string launcher;
    std::optional<bool> provisional;
    std::vector<std::string> command;  // only in the record of its rank 0
    bool is_repeat = false;            // of an earlier launch with the same id; the merge finds that out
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
    UncountedByName unavailable;
};

// One row of a rank's `regions`. `values` is empty where no core counters were read.
struct RegionRow {
    unsigned region = 0;
    Count calls = 0;
    uint64_t time_ns = 0, visits = 0, window_ns = 0, unmeasured_ns = 0;
    std::span<const Count> values;
};

// Of a region that several threads or processes of a rank entered, or that was open beside another.
struct ThreadRow {
    unsigned region = 0, threads = 1;  // the region as the file numbers it
    uint64_t mean_ns = 0, overlap_ns = 0;
};

// Of a region whose threads took turns: the time for which any of them was in it.
struct TurnsRow {
    unsigned region = 0;  // as the file numbers it
    uint64_t covered_ns = 0;
};

struct WaitRow {
    unsigned region = 0;  // as the file numbers it
    uint64_t ns = 0;
};

struct CpuWait {
    uint64_t all_ns = 0, age_ns = 0, unmarked_ns = 0;
    std::vector<WaitRow> regions;
    uint64_t ran_ns =
        0;  // the CPU time that goes with `all_ns`: that of threads which came and went unseen is in neither
};

// What the kernel told of all the processes of a rank.
struct Usage {
    std::string cpus;  // as in "0-3,8"
    unsigned threads = 0, busy_threads = 0;
    unsigned busy_cpus = 0;  // to which the busy threads were bound, if they had to wait
    std::optional<uint64_t> max_rss_bytes, io_read_bytes, io_write_bytes;
    bool rough_memory = false, rough_io = false;
};

// A function that made the MPI call of a region, and its sampled time there over all ranks of the record.
struct Caller {
    unsigned region = 0;
    std::string function, library;  // the function is empty where it has no name
    uint64_t time_ns = 0;
};

// Of the calls of one region in which the core counters were read.
struct WorkerVisits {
    unsigned region = 0;
    uint64_t reading_ns = 0, switches = 0;
};

// A rank's threads beside the main one.
struct WorkerThreads {
    uint64_t cpu_ns = 0, switches = 0;
    std::optional<uint64_t> reset_interval_ns;  // of their top-down fractions, by the agent
    std::vector<WorkerVisits> regions;          // in ascending order
    uint64_t other_processes_cpu_ns = 0;        // of the same rank, whose switches are not known
};

// Every MPI has some threads that hardly run.
constexpr bool workers_matter(uint64_t cpu_ns, uint64_t of_ns) { return cpu_ns >= 50'000'000 && cpu_ns >= of_ns / 200; }

// The agent's readings of the core counters in a region's own time, scaled up to the `time_ns` that they stand for.
struct Spots {
    unsigned region = 0;  // 0 is the whole run
    uint64_t reads = 0, time_ns = 0;
    std::vector<Count> values;
};

// Of a rank that is not known to have ended well. Where a script ran the program that died, it is that program's.
struct Ending {
    uint64_t at_ns = 0;   // on the clock of `start_ns`
    unsigned signal = 0;  // 0: none, or not known
    unsigned region = 0;  // the innermost open one; 0 is none
};

// How much of a rank's SVE work had the vector length that its plan names, as far as its markers saw.
struct SveSeen {
    double share = 0;          // of its count: that between two reads which found this length
    bool with_others = false;  // threads or processes whose length no marker saw worked in that time too
};

struct Rank {
    RankId id;
    bool provisional = false, ended = false;
    std::optional<int> exit_status;
    uint64_t start_ns = 0, time_ns = 0, cpu_age_ns = 0, marked_ns = 0, marker_ns = 0;
    std::optional<uint64_t> cpu_ns;
    std::optional<unsigned> core_plan;
    std::vector<Count> core;
    PackedCounts rows;  // each row's length, then the row as in the file
    std::optional<std::vector<ThreadRow>> thread_rows;
    std::vector<TurnsRow> turns_rows;
    std::optional<CpuWait> cpu_wait;
    uint64_t kernel_ns = 0;
    std::optional<Usage> usage;
    std::optional<WorkerThreads> workers;
    std::vector<Spots> spots;
    std::vector<uint64_t> function_us;  // as in Functions::list, or empty
    std::optional<Ending> ending;
    SveSeen sve;
};

// The rows of `Rank::rows.unpack()`, which must outlive them.
std::vector<RegionRow> region_rows(const std::vector<Count>& unpacked);

struct Note {
    std::string kind, name;
    Count count = 0;
};

struct Record {
    // Null where it was not counted.
    const Counter* counter(std::string_view name) const {
        const auto found = counters.find(name);
        return found == counters.end() ? nullptr : &found->second;
    }

    std::string run, host;
    Device device;
    std::string id;  // of the node's leader
    Count sequence = 0;
    bool finished = false;

    // The rest is a socket's. A GPU or a node has what fields.hpp lists, and an unknown kind of device nothing.
    unsigned socket = 0;  // the device's id as a number, which the reader fills in
    Machine machine;
    uint64_t start_ns = 0, time_ns = 0, suspended_ns = 0, agent_cpu_ns = 0;
    std::optional<uint64_t> start_unix_ns, busy_ns;
    std::vector<RecordRegion> regions;
    std::map<std::string, Counter, std::less<>> counters;
    std::optional<Mesh> mesh;
    RecordTimeline timeline;
    UncountedByName unavailable;
    Split split;
    std::optional<Functions> functions;
    std::vector<World> worlds;
    std::vector<RankId> members;
    std::vector<CorePlan> core_plans;
    std::vector<Rank> ranks;
    std::vector<Note> notes;
    std::vector<Caller> callers;
};

// The user's events of the core, counted or not.
std::set<std::string> core_events_of(const Record& record);

// One line.
std::string text_of(const Record& record);
std::string text_of(const JobFile& job);

// what() says what is wrong with a file, as in "is empty".
struct Damage : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Both read every version so far, and throw Damage.
Record parse_record(std::string_view text);
JobFile parse_job_file(std::string_view text);

}  // namespace jobmeter::record
