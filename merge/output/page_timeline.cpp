// Reduces any number of sockets and steps to what the page's timeline can show.
#include <algorithm>

#include "merge/model/socket_figures.hpp"
#include "merge/model/time_steps.hpp"
#include "merge/output/page_data.hpp"

namespace jobmeter::merge {
namespace {

constexpr size_t most_bins = 256, most_lanes = 16;

// The job's time in equal bins, of which the last may be longer. They are whole steps of every socket's timeline.
struct Bins {
    explicit Bins(const Model& model) {
        for (size_t socket = 0; socket < model.sockets.size(); ++socket) {
            for (const size_t record : model.run.sockets[socket].records) {
                width_ns = std::max(width_ns, model.run.records[record].timeline.step_ns);
            }
            const std::vector<TimeStep> steps = time_steps(model, socket, {});
            if (!steps.empty()) end_ns = std::max(end_ns, steps.back().start_ns + steps.back().time_ns);
        }
        while (end_ns / width_ns > most_bins) width_ns *= 2;
        count = end_ns ? std::max<uint64_t>((end_ns + width_ns / 2) / width_ns, 1) : 0;
    }

    // Calls use(bin, seconds) for each bin that the step has a part in.
    template <class Use>
    void spread(const TimeStep& step, Use use) const {
        const uint64_t end = step.start_ns + step.time_ns;
        for (uint64_t from = step.start_ns; from < end;) {
            const size_t bin = std::min<uint64_t>(from / width_ns, count - 1);
            const uint64_t until = bin + 1 == count ? end : std::min(end, (bin + 1) * width_ns);
            use(bin, to_seconds(until - from));
            from = until;
        }
    }

    uint64_t width_ns = 1, end_ns = 0;
    size_t count = 0;
};

// One socket in one bin.
struct SocketBin {
    double seconds = 0, longest_s = 0;
    unsigned region = 0;
    std::vector<Figure> amounts;
};

std::vector<SocketBin> binned(const Bins& bins, const std::vector<TimeStep>& steps) {
    std::vector<SocketBin> all(bins.count);
    for (const TimeStep& step : steps) {
        bins.spread(step, [&](size_t index, double seconds) {
            SocketBin& bin = all[index];
            bin.seconds += seconds;
            if (seconds > bin.longest_s) bin.region = step.region;
            bin.longest_s = std::max(bin.longest_s, seconds);
            bin.amounts.resize(step.rates.size());
            for (size_t k = 0; k < step.rates.size(); ++k) bin.amounts[k] += seconds * step.rates[k];
        });
    }
    return all;
}

// Evenly spaced sockets, and in half of the lanes at most those of the hosts that the page names.
std::vector<bool> sockets_with_lanes(const Model& model, const std::vector<std::string>& named_hosts) {
    const std::vector<RunSocket>& sockets = model.run.sockets;
    const auto host_of = [&](const RunSocket& socket) { return std::string_view{model.run.first_record(socket).host}; };
    std::vector<bool> chosen(sockets.size(), sockets.size() <= most_lanes);
    size_t left = most_lanes;
    for (const std::string_view host : named_hosts) {
        for (const RunSocket& socket : std::ranges::equal_range(sockets, host, {}, host_of)) {
            if (left == most_lanes / 2 || chosen[&socket - sockets.data()]) continue;
            chosen[&socket - sockets.data()] = true;
            --left;
        }
    }
    for (size_t i = 0; i < sockets.size(); i += (sockets.size() + left - 1) / left) chosen[i] = true;
    return chosen;
}

}  // namespace

void write_page_timeline(JsonWriter& json, const Model& model, const PageRegions& regions,
                         const std::vector<std::string>& named_hosts) {
    const Bins bins{model};
    const std::vector<Shown> series = shown_in(model.metrics, view::over_time);
    struct JobBin {
        Figure sum;
        double sockets = 0;
    };
    std::vector job(series.size(), std::vector<JobBin>(bins.count));
    const std::vector<bool> has_lane = sockets_with_lanes(model, named_hosts);
    std::vector<std::pair<size_t, std::vector<SocketBin>>> lanes;
    const auto add_to_job = [&](const std::vector<SocketBin>& own, auto counts) {
        for (size_t i = 0; i < bins.count; ++i) {
            if (own[i].seconds == 0) continue;
            for (size_t k = 0; k < series.size(); ++k) {
                if (!own[i].amounts[k].exists() || !counts(series[k].metric->quantity)) continue;
                job[k][i].sum += 1 / own[i].seconds * own[i].amounts[k];
                ++job[k][i].sockets;
            }
        }
    };
    for (size_t socket = 0; socket < model.sockets.size(); ++socket) {
        std::vector<SocketBin> own = binned(bins, time_steps(model, socket, series));
        add_to_job(own, [&](Quantity quantity) { return counts_for_job(model.run.sockets[socket], quantity); });
        if (has_lane[socket]) lanes.emplace_back(socket, std::move(own));
    }
    for (size_t device = 0; bins.count && device < model.run.devices.size(); ++device) {
        const std::vector<Use>& uses = model.devices.plan.of_devices[device];
        add_to_job(binned(bins, time_steps_of_device(model, device, series)),
                   [&](Quantity quantity) { return std::ranges::count(uses, quantity, &Use::into) > 0; });
    }
    json.object([&] {
        json.key("step").value(to_seconds(bins.width_ns));
        json.key("end").value(to_seconds(bins.end_ns));
        json.key("series").object([&] {
            for (size_t k = 0; k < series.size(); ++k) {
                const Metric& metric = *series[k].metric;
                // A sum that lacks a socket is no more to be drawn than to be printed.
                if (!metric.of(model.job().inclusive).known()) continue;
                json.key(metric.name).array(job[k], [&](const JobBin& bin) {
                    const bool mean =
                        (metric.kind == MetricKind::ratio || metric.kind == MetricKind::share) && bin.sockets > 0;
                    write_page_figure(json, bin.sum.scaled(mean ? 1 / bin.sockets : 1).estimated_if(model.run.uneven));
                });
            }
        });
        json.key("lanes").objects(lanes, [&](const auto& lane) {
            json.line(0).key("name").value(page_socket_name(model, lane.first));
            // -1 stands for a top-level region that the page does not hold.
            json.key("regions").array(lane.second, [&](const SocketBin& bin) {
                const size_t index = regions.index_of[bin.region];
                json.number(bin.seconds == 0 ? "null" : bin.region && !index ? "-1" : fmt::to_string(index));
            });
        });
    });
}

}  // namespace jobmeter::merge
