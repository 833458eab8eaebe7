// Where a socket's ranks were during one sample.
#pragma once

#include "agent/sampling/process_tables.hpp"
#include "agent/sampling/split_sums.hpp"

namespace jobmeter {

class Occupancy {
public:
    // One rank in a sample. Its weight is its part of all the socket's ranks.
    struct Stay {
        double weight;
        const Movement& movement;
        double seconds_per_tick;
        double idle_at_end;  // seconds since it last left all regions
        bool was_marking;    // in the sample before
    };

    // What one rank spent in one column.
    struct Piece {
        size_t column;
        double seconds;
    };

    // Returns the rank's pieces, which hold until the next call.
    std::span<const Piece> add(double length, const Stay& stay);

    // The parts of the sample, after which this is empty again.
    std::vector<SplitSums::Part> take();

private:
    struct Column {
        double seconds = 0, of_this_rank = 0, least = 0;
        size_t ranks = 0;
    };

    void spend(size_t column, double seconds);

    std::vector<Column> columns_;
    std::vector<size_t> touched_;
    std::vector<Piece> pieces_;
    size_t ranks_ = 0;
};

}  // namespace jobmeter
