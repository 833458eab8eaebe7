// Takes stock of a run: which records and ranks count, and what is not accounted for.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "merge/input/devices.hpp"
#include "merge/input/folders.hpp"

namespace jobmeter::merge {

// How a record's time relates to that of the other records of its socket.
enum class Overlap {
    none,
    covers_another,  // its counters count, and include the other's ranks
    covered,         // its counters are part of another record's
    partial,         // its counters are partly another record's, so the socket's total is unknown
};

struct RunSocket {
    std::vector<size_t> records;
    Count time_ns = 0;  // each stretch once
    std::vector<RankId> members;
    size_t pauses = 0;  // between those stretches, in which it was not measured
};

struct RunRank {
    const Rank* rank;
    size_t record;
    std::vector<unsigned> sockets;
};

// The records of a node's sockets for one step have the same: their host and id.
using LeaderId = std::pair<std::string, std::string>;
inline LeaderId leader_of(const Record& record) { return {record.host, record.id}; }

// What the script's own processes counted in one of its steps.
struct ScriptPart {
    size_t record;
    Rank rank;
};

// One launch, or a stretch of the script between launches.
struct Step {
    struct Part {
        size_t record;
        double share;  // under 1 where launches ran side by side
    };

    std::optional<unsigned> world;  // a script has one only where it ran a program with regions
    std::vector<Part> records;
    double start_s = 0, time_s = 0;
};

// Launches that overlap in time. Rounds follow one another, so a region's times in them add up.
struct Round {
    size_t ranks = 0, most_at_once = 0;
    bool is_staggered = false;  // some began well after others
};

// Its parts point to one another, so it can be moved but not copied.
struct Run {
    JobFile job;
    std::vector<Record> records;
    std::vector<Overlap> overlaps;   // for each record
    std::vector<size_t> socket_of;   // for each record
    std::vector<RunSocket> sockets;  // by host and number
    std::vector<RunRank> ranks;      // by world and rank
    std::vector<RunDevice> devices;  // by host, kind and id
    std::vector<World> worlds;
    std::vector<ScriptPart> script_parts;
    std::vector<bool> is_scripts;  // for each record: whether it has only the script, whose regions do not count
    std::vector<Step> steps;       // by start
    std::vector<Round> rounds;
    // For each record: since the start of a script, or else of the node's first rank. Suspensions are left out.
    std::vector<uint64_t> offsets_ns;
    std::vector<unsigned> round_of;  // for each world
    double unmeasured_node_s = 0;
    Quantities quantities;
    std::vector<Warning> warnings;
    bool complete = true;  // nothing is lost, so far
    bool running = false;
    Progress progress;                 // while it runs
    std::vector<size_t> open_records;  // which it still adds to; in ascending order
    bool may_be_suspended = false;     // and is taken for ended
    bool uneven = false;               // some records tell of much less of the run than others do
    bool has_script = false, has_separate_launches = false;
    bool lacks_scripts_work = false;  // in CPU time and core counts
    std::unique_ptr<Absent> lost_sockets, lost_ranks;

    const Record& first_record(const RunSocket& socket) const { return records[socket.records.front()]; }
    // Null for a script's step, and where it is not known.
    const std::vector<std::string>* command_of(const Step& step) const {
        return is_launch(step) && !worlds[*step.world].command.empty() ? &worlds[*step.world].command : nullptr;
    }
    bool is_launch(const Step& step) const {
        return step.world && !(has_script && worlds[*step.world].launcher == "none");
    }
};

Run take_stock(Found found);

// The first that is not 0, where SIGKILL's and then SIGTERM's come last; and 0 only if all are known.
std::optional<int> exit_status_of(std::span<const RunRank> ranks);

}  // namespace jobmeter::merge
