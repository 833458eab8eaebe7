// The parts of a record, by their short names.
#pragma once

#include "common/record/record.hpp"
#include "merge/base/quantities.hpp"

namespace jobmeter::merge {

using record::Cha, record::CorePlan, record::CoreUnit, record::Counter, record::Damage, record::DieLayout,
    record::JobFile, record::Machine, record::Mesh, record::Mixing, record::Note, record::Rank, record::RankId,
    record::Record, record::RecordRegion, record::RegionRow, record::Split, record::Tile, record::World;
using record::region_rows;

inline constexpr size_t max_record_bytes = size_t{256} << 20;

}  // namespace jobmeter::merge
