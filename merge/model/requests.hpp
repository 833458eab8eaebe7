// What was asked of a control, and what the sockets achieved.
#pragma once

#include <vector>

#include "common/protocol/controls.hpp"
#include "merge/model/model.hpp"

namespace jobmeter::merge {

struct Request {
    const Record* record;
    double low, high;
    Figure achieved;           // does not exist for a socket without ranks
    double set_low, set_high;  // the limits in force, or those asked for where the record has none
};

// The control's metric on a socket. A control of the cores is judged by what the socket's ranks counted.
inline Figure achieved_by(const Control& control, const Model& model, size_t index) {
    const RunSocket& socket = model.run.sockets[index];
    const Metric& metric = metric_named(control.metric);
    if (socket.members.empty()) return {};
    if (control.scope == ControlScope::whole_socket) return metric.of(model.sockets[index]);
    Sums of_ranks;
    for (const size_t record : socket.records) {
        for (const Rank& rank : model.run.records[record].ranks) {
            const Sums own = model.rank_figures.whole_run(record, rank).sums;
            for (const Quantity quantity : model.run.quantities.of_ranks) of_ranks[quantity] += own[quantity];
        }
    }
    return metric.of(of_ranks);
}

inline std::vector<Request> requests_of(const Control& control, const Model& model) {
    const Run& run = model.run;
    std::vector<Request> requests;
    for (size_t i = 0; i < run.sockets.size(); ++i) {
        const Record& record = run.first_record(run.sockets[i]);
        const auto low = record.machine.setting(requested(control.min_key)),
                   high = record.machine.setting(requested(control.max_key));
        if (!low || !high) continue;
        requests.push_back({&record, *low, *high, achieved_by(control, model, i),
                            record.machine.setting(control.min_key).value_or(*low),
                            record.machine.setting(control.max_key).value_or(*high)});
    }
    return requests;
}

}  // namespace jobmeter::merge
