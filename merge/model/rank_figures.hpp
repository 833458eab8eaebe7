// One rank's figures, worked out from its record whenever they are needed: all ranks' at once would not fit.
#pragma once

#include <memory>
#include <vector>

#include "merge/input/run.hpp"
#include "merge/model/core_counts.hpp"

namespace jobmeter::merge {

struct RankRegion {
    unsigned region = 0;  // of its record; 0 is the whole run
    Count calls = 0;
    uint64_t time_ns = 0;
    bool extrapolated = false;
    unsigned threads = 1;
    double longest_thread_ns = 0, mean_thread_ns = 0, overlap_ns = 0;  // these stay inclusive
    double covered_ns = 0;                                             // by any of its threads; inclusive too
    double share_ns = 0;     // of the rank's time, divided so that no instant counts twice; set only when exclusive
    double waited_ns = 0;    // for a CPU, without nested regions
    double on_cpu_ns = 0;    // of all threads, kernel mode included; 0 if unknown
    double assumed_sve = 0;  // the counts in its FLOPs whose vector length no marker saw
    Sums sums;
    std::unique_ptr<Sums> own;  // its core counts without the nested regions, where spot reads give them
};

class RankFigures {
public:
    explicit RankFigures(const Run& run);

    RankRegion whole_run(size_t record, const Rank& rank) const;
    // Of that, only its time, memory and I/O.
    Sums usage(const Rank& rank) const;
    bool has_usage() const { return has_usage_; }

    // The whole run, then the regions that the rank entered, each with what is nested in it.
    void inclusive(size_t record, const Rank& rank, std::vector<RankRegion>& regions) const;

    // Takes from each of a rank's inclusive regions what is nested in it.
    void make_exclusive(const Record& record, const Rank& rank, std::vector<RankRegion>& regions) const;

private:
    const CoreDecoder& decoder(size_t record, const Rank& rank) const;
    void fit_together(size_t record, const Rank& rank, std::vector<RankRegion>& regions) const;

    std::span<const Record> records_;  // which stay where they are when the run is moved
    std::vector<Quantity> core_quantities_;
    bool has_cpu_wait_, has_usage_;
    uint64_t lone_process_bytes_;
    std::vector<std::vector<CoreDecoder>> decoders_;  // for each record its plans', then one for a rank without a plan
};

}  // namespace jobmeter::merge
