// Takes stock of a run: which records and ranks count, and what is not accounted for.
#pragma once

#include <memory>
#include <optional>
#include <vector>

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
};

struct RunRank {
    const Rank* rank;
    size_t record;
    std::vector<unsigned> sockets;
};

// Its parts point to one another, so it can be moved but not copied.
struct Run {
    JobFile job;
    std::vector<Record> records;
    std::vector<Overlap> overlaps;   // for each record
    std::vector<size_t> socket_of;   // for each record
    std::vector<RunSocket> sockets;  // by host and number
    std::vector<RunRank> ranks;      // by world and rank
    std::vector<World> worlds;
    Quantities quantities;
    std::vector<Warning> warnings;
    bool complete = true;
    bool uneven = false;  // some records tell of much less of the run than others do
    bool has_separate_launches = false;
    std::unique_ptr<Absent> lost_sockets, lost_ranks;

    const Record& first_record(const RunSocket& socket) const { return records[socket.records.front()]; }
};

Run take_stock(Found found);

}  // namespace jobmeter::merge
