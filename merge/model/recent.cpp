#include "merge/model/recent.hpp"

#include <numeric>

#include "merge/model/socket_figures.hpp"
#include "merge/model/time_steps.hpp"

namespace jobmeter::merge {
namespace {

const Absent not_counted_lately{"it was not counted before the last save", "look again after the next one"};

constexpr uint64_t shortest_stretch_ns = 500'000'000;

// The time between a record's last two saves, or else the last steps of its timeline, which in a long job are long.
class LastStretch {
public:
    LastStretch(const Run& run, const Record& record) : run_(run), record_(record) {
        const auto& all = run.progress.earlier;
        const auto earlier = all.find({record.host, record.device.kind, record.device.id, record.id});
        if (earlier != all.end() && earlier->second.time_ns + shortest_stretch_ns <= record.time_ns) {
            earlier_ = &earlier->second;
            time_ns_ = record.time_ns - earlier_->time_ns;
            return;
        }
        const auto& [step_ns, columns] = record.timeline;
        if (!step_ns || columns.empty()) return;
        first_step_ = std::min<uint64_t>((record.time_ns - std::min(record.time_ns, shortest_stretch_ns)) / step_ns,
                                         columns.size() - 1);
        time_ns_ = record.time_ns - first_step_ * step_ns;
    }

    double seconds() const { return to_seconds(time_ns_); }

    // `total` is that of the whole run, and tells whether to believe the counter.
    Figure per_second(Quantity quantity, const Figure& total) const {
        if (!total.known()) return total;
        const std::vector<const Counter*> now = counters_of(run_, record_, quantity);
        const std::vector<const Counter*> before = earlier_ ? counters_of(run_, *earlier_, quantity) : now;
        if (now.empty() || before.size() != now.size()) return Figure::missing(not_counted_lately);
        Figure amount;
        for (size_t i = 0; i < now.size(); ++i) {
            const Counter& counter = *now[i];
            const double counts =
                earlier_ ? to_double(counter.count - std::min(counter.count, before[i]->count))
                         : std::accumulate(counter.timeline.begin() + first_step_, counter.timeline.end(), 0.0);
            const uint64_t gap_ns = counter.gap_ns - (earlier_ ? std::min(counter.gap_ns, before[i]->gap_ns) : 0);
            amount += Figure::real(counts * counter.scale)
                          .estimated_if(std::max(gap_ns, counter.description.period_ns) > time_ns_ / 10);
        }
        return ratio(amount, Figure::real(seconds()), not_counted_lately).estimated_if(total.estimated());
    }

    // By the columns of the record's split.
    std::vector<double> shares() const {
        std::vector<double> shares(record_.split.seconds.size());
        if (!time_ns_) return shares;
        if (earlier_) {
            const std::vector<double>& before = earlier_->split.seconds;
            for (size_t i = 0; i < shares.size(); ++i)
                shares[i] = (record_.split.seconds[i] - (i < before.size() ? before[i] : 0)) / seconds();
            return shares;
        }
        const auto steps = std::span{record_.timeline.columns}.subspan(first_step_);
        for (const unsigned column : steps) shares[column] += 1 / to_double(steps.size());
        return shares;
    }

private:
    const Run& run_;
    const Record& record_;
    const Record* earlier_ = nullptr;
    size_t first_step_ = 0;
    uint64_t time_ns_ = 0;
};

void add_recent_devices(const Model& model, const std::set<Quantity>& quantities, Sums& sums) {
    const Run& run = model.run;
    for (size_t i = 0; i < run.devices.size(); ++i) {
        if (!model.devices.plan.is_counted[i]) continue;
        const DevicePart& part = run.devices[i].parts.back();
        if (!std::ranges::binary_search(run.open_records, part.leader)) continue;
        const LastStretch stretch{run, part.record};
        for (const Quantity quantity : quantities) {
            if (is_of_devices(quantity))
                sums[quantity] += stretch.per_second(quantity, model.devices.sums[i][quantity]);
        }
        if (run.devices[i].is_gpu()) sums[Quantity::gpu_seconds] += Figure::real(1);
    }
}

}  // namespace

std::optional<Recent> recent_figures(const Model& model) {
    const Run& run = model.run;
    if (!run.running || run.progress.is_silent() || run.lost_sockets || run.open_records.empty()) return std::nullopt;
    Recent recent{.shown = shown_in(model.metrics, view::over_time)};
    std::erase_if(recent.shown, [](const Shown& shown) { return shown.metric->kind == MetricKind::sum; });
    std::set<Quantity> quantities;
    for (const Shown& shown : recent.shown) quantities.insert(shown.metric->quantity);

    std::set<std::string_view> hosts;
    std::vector<double> ranks_in(model.regions.size());
    for (const size_t index : run.open_records) {
        if (run.overlaps[index] > Overlap::covers_another) continue;
        const Record& record = run.records[index];
        const size_t socket = run.socket_of[index];
        const LastStretch stretch{run, record};
        hosts.insert(record.host);
        recent.time_s = std::max(recent.time_s, stretch.seconds());
        for (const Quantity quantity : quantities) {
            if (!is_of_devices(quantity) && counts_for_job(run.sockets[socket], quantity))
                recent.sums[quantity] += stretch.per_second(quantity, model.sockets[socket][quantity]);
        }
        for (const Quantity seconds : {Quantity::socket_seconds, Quantity::uncore_seconds}) {
            if (counts_for_job(run.sockets[socket], seconds)) recent.sums[seconds] += Figure::real(1);
        }
        const std::vector<double> shares = stretch.shares();
        for (size_t column = 0; column < shares.size(); ++column) {
            ranks_in[model.tree.places[index][Split::region_of(column)].region] +=
                shares[column] * to_double(record.members.size());
        }
    }
    add_recent_devices(model, quantities, recent.sums);
    recent.sums[Quantity::time] = Figure::real(1);
    recent.nodes = hosts.size();
    recent.region = std::ranges::max_element(ranks_in) - ranks_in.begin();
    std::erase_if(recent.shown, [&](const Shown& shown) {
        return !shown.metric->of(recent.sums).known() || !shown.metric->of(model.job().inclusive).known();
    });
    return recent;
}

}  // namespace jobmeter::merge
