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
    Figure achieved;           // does not exist for a socket without ranks
    double set_low, set_high;  // the limits in force, or those asked for where the record has none
};

// `sockets` are the sums of the run's.
inline std::vector<Request> requests_of(const Control& control, const Run& run, const std::vector<Sums>& sockets) {
    const Metric& metric = metric_named(control.metric);
    std::vector<Request> requests;
    for (size_t i = 0; i < sockets.size(); ++i) {
        const Record& record = run.first_record(run.sockets[i]);
        const auto low = record.machine.setting(requested(control.min_key)),
                   high = record.machine.setting(requested(control.max_key));
        if (!low || !high) continue;
        requests.push_back({&record, *low, *high, run.sockets[i].members.empty() ? Figure{} : metric.of(sockets[i]),
                            record.machine.setting(control.min_key).value_or(*low),
                            record.machine.setting(control.max_key).value_or(*high)});
    }
    return requests;
}

}  // namespace jobmeter::merge
