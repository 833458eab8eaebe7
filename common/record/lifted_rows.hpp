// The ranks' rows of counts are nine tenths of a large run's records, and the JSON library takes most of a merge's time
// over them. So where they are spelt as the agent spells them, they are lifted out of the text first.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/record/packed_counts.hpp"

namespace jobmeter::record {

struct LiftedRows {
    std::string rest;                          // in which a rank's `regions` is an index into `of_ranks`
    std::vector<std::vector<Count>> of_ranks;  // each row's length, then the row
};

// Empty unless every row is a list of counts of at most 19 digits.
std::optional<LiftedRows> lift_rows(std::string_view record);

}  // namespace jobmeter::record
