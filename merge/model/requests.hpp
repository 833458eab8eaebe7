// What was asked of a control, and what the sockets achieved.
#pragma once

#include <vector>

#include "common/protocol/controls.hpp"
#include "merge/base/metrics.hpp"
#include "merge/input/run.hpp"

namespace jobmeter::merge {

struct Request {
    const Record* record;
    double low, high;
    Figure achieved;  // does not exist for a socket without ranks
};

// `sockets` are the sums of the run's.
inline std::vector<Request> requests_of(const Control& control, const Run& run, const std::vector<Sums>& sockets) {
    const Metric& metric = metric_named(control.metric);
    std::vector<Request> requests;
    for (size_t i = 0; i < sockets.size(); ++i) {
        const Record& record = run.first_record(run.sockets[i]);
        const auto low = record.machine.setting(requested(control.min_key)),
                   high = record.machine.setting(requested(control.max_key));
        if (low && high)
            requests.push_back(
                {&record, *low, *high, run.sockets[i].members.empty() ? Figure{} : metric.of(sockets[i])});
    }
    return requests;
}

}  // namespace jobmeter::merge
