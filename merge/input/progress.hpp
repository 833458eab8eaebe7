// Whether the job of a folder still runs, and what that changes in taking stock of it.
#pragma once

#include "common/record/job_lock.hpp"
#include "merge/input/record_cache.hpp"
#include "merge/input/run.hpp"

namespace jobmeter::merge {

// For a job whose lock is not free. `found.unusable` must still have the agents that
// have yet to save.
void judge_progress(Found& found, record::LockState lock, const RecordCache& cache);

// In place of the search for records that were cut short.
void account_for_progress(Run& run);

}  // namespace jobmeter::merge
