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

// The time of which these sockets' sums tell: the longest socket's. The sockets of a running job have saved at
// different moments, so there it goes up to the mean of those, over the ranks. Else every rate would be low.
double seconds_of(const Run& run, std::span<const RunSocket> sockets);
// The same for each host.
std::map<std::string, double> seconds_of_nodes(const Run& run);

}  // namespace jobmeter::merge
