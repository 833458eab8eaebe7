// Reads the rank's core counters just inside the main thread's region boundaries.
#pragma once

#include "agent/marker/read_budget.hpp"
#include "common/protocol/tables.hpp"

namespace jobmeter::marker {

// Notes the calling thread's SVE vector length, on which the worth of a count of FLOPs depends.
void note_vector_length(Tables& tables);

// Lives in zero-filled memory, and is never constructed.
class CoreReader {
public:
    // Takes over the descriptors of the groups' leaders. False if they cannot be read.
    bool attach(Tables& tables, bool from_tsc, const int* groups, Id group_count);

    bool has_sve() const { return has_sve_; }
    bool is_due(Id path, Ticks now) const { return budget_.is_due(path, now); }

    // Whether this call is measured; if so, end_visit must follow.
    bool begin_visit(Id depth, Id path, Ticks began);
    // Returns the time after the read, at which the region ends.
    Ticks end_visit(Id depth);
    // So that the vector length is known after the last region too.
    void read_at_exit();

private:
    struct Group {
        int fd;
        std::uint64_t event_id, members;
    };

    bool read_all(std::uint64_t* values);
    void look_at_threads(Ticks now);
    void watch_vectors(Id length, const std::uint64_t* values);
    bool timed_read(std::uint64_t* values, Ticks& before, Ticks& after);

    Tables* tables_;
    bool from_tsc_, has_workers_, has_sve_;
    Ticks look_due_;
    std::uint64_t switches_;  // of all threads, as last seen
    std::int64_t cpu_ns_;     // likewise
    Id group_count_, value_count_;
    Group groups_[max_groups];
    ReadBudget budget_;
    struct {
        Id length;
        std::int64_t cpu_ns;
        std::uint64_t values[max_values];
    } last_read_;  // only with SVE
};

}  // namespace jobmeter::marker
