#include "merge/model/time_steps.hpp"

#include <algorithm>
#include <numeric>

namespace jobmeter::merge {
namespace {

const Absent no_timeline{"the record has no timeline of it", ""};

// Per second, from step `first` up to `end`.
Figure rate_in_steps(const std::vector<const Counter*>& counters, size_t first, size_t end, uint64_t time_ns) {
    Figure amount = counters.empty() ? Figure::missing(no_timeline) : Figure{};
    for (const Counter* counter : counters) {
        const auto counts = counter->timeline.begin();
        amount += Figure::real(counter->scale * std::accumulate(counts + first, counts + end, 0.0));
    }
    return ratio(amount, Figure::real(to_seconds(time_ns)), no_timeline);
}

// A record of a socket or a device, whose totals `sums` are.
struct Stretch {
    const Record& record;
    const Sums& sums;
    const std::vector<RegionTree::Place>& places;
    uint64_t offset_ns;
};

void add_time_steps(const Model& model, const Stretch& stretch, std::span<const Shown> series,
                    std::vector<TimeStep>& steps) {
    const Record& record = stretch.record;
    const auto& [step_ns, columns] = record.timeline;
    if (!step_ns || !record.time_ns || columns.empty()) return;
    std::vector<Figure> totals;
    std::vector<std::vector<const Counter*>> counters;
    for (const Shown& shown : series) {
        totals.push_back(shown.metric->of(stretch.sums));
        counters.push_back(counters_of(model.run, record, shown.metric->quantity));
    }
    // A short rest joins the step before it: over a moment, a counter's own steps would pass for a peak.
    const size_t count = std::clamp<uint64_t>((record.time_ns + step_ns / 2) / step_ns, 1, columns.size());
    for (size_t i = 0; i < count; ++i) {
        const bool last = i + 1 == count;
        TimeStep& step = steps.emplace_back();
        step.start_ns = stretch.offset_ns + i * step_ns;
        step.time_ns = last ? record.time_ns - i * step_ns : step_ns;
        step.region = stretch.places[Split::region_of(columns[i])].region;
        step.rates = totals;
        for (size_t k = 0; k < totals.size(); ++k) {
            if (!totals[k].known()) continue;
            step.rates[k] = rate_in_steps(counters[k], i, last ? columns.size() : i + 1, step.time_ns)
                                .estimated_if(totals[k].estimated());
        }
    }
}

}  // namespace

std::vector<const Counter*> counters_of(const Run& run, const Record& record, Quantity quantity) {
    if (is_of_devices(quantity) && !device_quantity(quantity).counter) return {};
    std::vector counters{record.counter(is_of_devices(quantity) ? device_quantity(quantity).counter->name
                                                                : counter_name(run.quantities, quantity))};
    if (!counters[0]) {
        counters.clear();
        for (const Quantity part : parts_of(quantity)) counters.push_back(record.counter(kind_of(part).name));
    }
    for (const Counter* counter : counters) {
        if (!counter || counter->timeline.size() != record.timeline.columns.size()) return {};
    }
    return counters;
}

std::vector<TimeStep> time_steps(const Model& model, size_t socket, std::span<const Shown> series) {
    std::vector<TimeStep> steps;
    for (const size_t record : model.run.sockets[socket].records) {
        if (model.run.overlaps[record] > Overlap::covers_another) continue;
        add_time_steps(
            model,
            {model.run.records[record], model.sockets[socket], model.tree.places[record], model.run.offsets_ns[record]},
            series, steps);
    }
    if (model.run.sockets[socket].records.size() > 1) std::ranges::stable_sort(steps, {}, &TimeStep::start_ns);
    return steps;
}

std::vector<TimeStep> time_steps_of_device(const Model& model, size_t device, std::span<const Shown> series) {
    std::vector<TimeStep> steps;
    const std::vector<DevicePart>& parts = model.run.devices[device].parts;
    for (size_t i = 0; i < parts.size(); ++i) {
        if (parts[i].lack) continue;
        add_time_steps(model,
                       {parts[i].record, model.devices.sums[device], model.devices.places[device][i],
                        model.run.offsets_ns[parts[i].leader]},
                       series, steps);
    }
    return steps;
}

}  // namespace jobmeter::merge
