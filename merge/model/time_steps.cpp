#include "merge/model/time_steps.hpp"

#include <algorithm>
#include <numeric>

namespace jobmeter::merge {
namespace {

const Absent no_timeline{"the record has no timeline of it", ""};

// Records are sorted by host.
uint64_t node_start_ns(const Run& run, const Record& record) {
    uint64_t start = record.start_ns;
    auto other = std::ranges::lower_bound(run.records, record.host, {}, &Record::host);
    for (; other != run.records.end() && other->host == record.host; ++other) {
        if (other->machine.boot_id == record.machine.boot_id) start = std::min(start, other->start_ns);
    }
    return start;
}

// In units, from step `first` up to `end`.
Figure amount_in_steps(const Run& run, const Record& record, Quantity quantity, size_t first, size_t end) {
    const Counter* counter = record.counter(counter_name(run.quantities, quantity));
    if (!counter && !parts_of(quantity).empty()) {
        Figure sum;
        for (const Quantity part : parts_of(quantity)) sum += amount_in_steps(run, record, part, first, end);
        return sum;
    }
    if (!counter || counter->timeline.size() != record.timeline.columns.size()) return Figure::missing(no_timeline);
    return Figure::real(counter->scale *
                        std::accumulate(counter->timeline.begin() + first, counter->timeline.begin() + end, 0.0));
}

void add_time_steps(const Model& model, size_t index, std::vector<TimeStep>& steps) {
    const Record& record = model.run.records[index];
    const auto& [step_ns, columns] = record.timeline;
    if (!step_ns || !record.time_ns || columns.empty()) return;
    const std::vector<Shown> series = shown_in(model.metrics, view::over_time);
    std::vector<Figure> totals;
    totals.reserve(series.size());
    for (const Shown& shown : series) totals.push_back(shown.metric->of(model.sockets[model.run.socket_of[index]]));
    // A short rest joins the step before it: over a moment, a counter's own steps would pass for a peak.
    const size_t count = std::clamp<uint64_t>((record.time_ns + step_ns / 2) / step_ns, 1, columns.size());
    const uint64_t offset_ns = record.start_ns - node_start_ns(model.run, record);
    for (size_t i = 0; i < count; ++i) {
        const bool last = i + 1 == count;
        TimeStep& step = steps.emplace_back();
        step.start_ns = offset_ns + i * step_ns;
        step.time_ns = last ? record.time_ns - i * step_ns : step_ns;
        step.region = model.tree.places[index][Split::region_of(columns[i])].region;
        step.rates = totals;
        for (size_t k = 0; k < totals.size(); ++k) {
            if (!totals[k].known()) continue;
            const Figure amount =
                amount_in_steps(model.run, record, series[k].metric->quantity, i, last ? columns.size() : i + 1);
            step.rates[k] =
                ratio(amount, Figure::real(to_seconds(step.time_ns)), no_timeline).estimated_if(totals[k].estimated());
        }
    }
}

}  // namespace

std::vector<TimeStep> time_steps(const Model& model, size_t socket) {
    std::vector<TimeStep> steps;
    for (const size_t record : model.run.sockets[socket].records) {
        if (model.run.overlaps[record] <= Overlap::covers_another) add_time_steps(model, record, steps);
    }
    std::ranges::stable_sort(steps, {}, &TimeStep::start_ns);
    return steps;
}

}  // namespace jobmeter::merge
