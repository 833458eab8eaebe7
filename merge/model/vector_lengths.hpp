// A count of SVE operations is worth its thread's vector length. Where no marker saw that, the record has only assumed
// it, and any other length that the core offers may have been the true one.
#pragma once

#include <span>
#include <vector>

#include "merge/input/record.hpp"

namespace jobmeter::merge {

class VectorDoubt {
public:
    VectorDoubt(const Record& record, const Rank& rank);

    // The counts of SVE that are behind these FLOPs and whose length was assumed. `values` are as they were read.
    double assumed_in_run(const Figure& flops) const;
    double assumed_in_region(std::span<const Count> values, const Figure& flops) const;

    // Estimated if another length for that many counts would change them by over a tenth.
    Figure judged(const Figure& flops, double assumed) const;

    // Whether a figure of the rank that is not tiny may have been marked.
    bool deserves_a_warning() const;

private:
    double counts_per_flop(std::span<const Count> values) const;

    const Rank& rank_;
    std::vector<size_t> fixed_, scalable_;  // among the values; no scalable one where nothing is in doubt
    double worth_ = 0, highest_worth_ = 0;  // of a count
};

}  // namespace jobmeter::merge
