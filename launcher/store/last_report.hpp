// The end of the inner form, which has no outer process to merge the records.
#pragma once

#include "common/os/fd.hpp"
#include "launcher/store/roster.hpp"

namespace jobmeter {

// Makes a rank's stderr the leader's own, so that the launcher waits for the report: until this object's end, and
// never for long, whatever the file system does.
class DeadlineOnStderr {
public:
    explicit DeadlineOnStderr(Fd stderr_copy);
    ~DeadlineOnStderr();
};

// Leaves the roster with this node's ranks, and writes the reports unless another node will.
void report_if_last(const Roster& roster, size_t ranks);

}  // namespace jobmeter
