#include "merge/export/node_series.hpp"

#include "common/os/clock.hpp"
#include "merge/input/progress.hpp"

namespace jobmeter::merge {
namespace {

constexpr uint64_t most_values = 2000;  // in a series, however far apart damaged records put their steps

uint64_t end_of_run_ns(const Run& run) {
    uint64_t end = 0;
    for (size_t i = 0; i < run.records.size(); ++i) end = std::max(end, run.offsets_ns[i] + run.records[i].time_ns);
    return end;
}

uint64_t shortest_step_s(const Run& run) {
    uint64_t step_ns = std::max<uint64_t>(end_of_run_ns(run) / most_values, 1);
    for (const Record& record : run.records)
        step_ns = std::max(step_ns, std::min(record.timeline.step_ns, record.time_ns));
    return (step_ns + second - 1) / second;
}

// A short rest joins the step before it, as in a timeline.
size_t count_of_steps(const Run& run, uint64_t step_ns) {
    return std::max<uint64_t>((end_of_run_ns(run) + step_ns / 2) / step_ns, 1);
}

std::optional<Series> in_equal_steps(const std::vector<TimeStep>& steps, uint64_t step_ns, size_t count) {
    std::vector<Figure> amounts(count);
    std::vector<double> measured_ns(count);
    for (const TimeStep& step : steps) {
        const uint64_t end = step.start_ns + step.time_ns;
        for (uint64_t at = step.start_ns; step.rates[0].known() && at < end;) {
            const size_t index = std::min<uint64_t>(at / step_ns, count - 1);
            const uint64_t until = index + 1 == count ? end : std::min(end, (index + 1) * step_ns);
            amounts[index] += to_double(until - at) * step.rates[0];
            measured_ns[index] += to_double(until - at);
            at = until;
        }
    }
    Series series;
    double all_ns = 0;
    for (size_t i = 0; i < count; ++i) {
        series.values.push_back(measured_ns[i] > 0 ? 1 / measured_ns[i] * amounts[i] : Figure{});
        series.mean += amounts[i].value();
        all_ns += measured_ns[i];
    }
    if (all_ns == 0) return std::nullopt;
    series.mean /= all_ns;
    return series;
}

bool lacks_a_socket(const Run& run, const std::string& host) {
    return run.lost_sockets && std::ranges::binary_search(run.lost_sockets->hosts, host);
}

// Adds up what ran on one node.
class NodeWork {
public:
    void add_record(const Run& run, size_t index) {
        const Record& record = run.records[index];
        const uint64_t start_ns = run.offsets_ns[index];
        Stretch& stretch = stretches_.try_emplace(record.id, Stretch{.start_ns = start_ns}).first->second;
        stretch.start_ns = std::min(stretch.start_ns, start_ns);
        stretch.time_ns = std::max(stretch.time_ns, record.time_ns);
        has_overlaps_ |= run.overlaps[index] != Overlap::none;
    }

    // Ranks of the same round held their memory at once.
    void add_rank(const Model& model, size_t record, const Rank& rank, size_t round) {
        const Sums sums = model.rank_figures.whole_run(record, rank).sums;
        // The script's short stretches often lack a figure, which must not take away the ranks'.
        const auto counts = [&](Quantity quantity) {
            return round < model.run.rounds.size() || sums[quantity].known();
        };
        for (Stretch* stretch : {&all_, &stretches_.at(model.run.records[record].id)}) {
            for (const Quantity quantity : model.run.quantities.of_ranks) {
                if (counts(quantity)) stretch->sums[quantity] += sums[quantity];
            }
            if (counts(Quantity::max_rss)) stretch->memory[round] += sums[Quantity::max_rss];
            stretch->kernel_s += to_seconds(rank.kernel_ns);
        }
    }

    void put_into(NodeSeries::Node& node, double seconds) const {
        const double cpus = node.all.cpus;
        node.all = all_.work(seconds, cpus);
        if (has_overlaps_) return;
        for (const auto& [id, stretch] : stretches_)
            node.steps.push_back(stretch.work(to_seconds(stretch.time_ns), cpus));
        std::ranges::stable_sort(node.steps, {}, &NodeSeries::Work::start_ns);
    }

private:
    struct Stretch {
        NodeSeries::Work work(double seconds, double cpus) const {
            NodeSeries::Work work{sums, kernel_s, cpus, start_ns};
            work.sums[Quantity::time] = Figure::real(seconds);
            Figure& peak = work.sums[Quantity::max_rss];
            for (const auto& [round, bytes] : memory) {
                if (bytes.value() > peak.value()) peak = bytes;
            }
            return work;
        }

        Sums sums;
        std::map<size_t, Figure> memory;  // by round
        double kernel_s = 0;
        uint64_t start_ns = 0, time_ns = 0;
    };

    Stretch all_;
    std::map<std::string, Stretch> stretches_;  // by the leader's id
    bool has_overlaps_ = false;  // two agents measured a socket at once, so the stretches do not follow one another
};

}  // namespace

NodeSeries::NodeSeries(const Model& model)
    : model_(model), step_s_(shortest_step_s(model.run)), count_(count_of_steps(model.run, step_s_ * second)) {}

void NodeSeries::add_series(std::vector<Series>& all, const std::vector<TimeStep>& steps, const std::string& host,
                            const std::string& id) const {
    std::optional<Series> series = in_equal_steps(steps, step_s_ * second, count_);
    if (!series) return;
    series->host = host;
    series->id = id;
    all.push_back(std::move(*series));
}

std::vector<Series> NodeSeries::of_sockets(const Metric& metric) const {
    const Shown shown[] = {{{}, &metric}};
    std::vector<Series> all;
    for (size_t i = 0; i < model_.run.sockets.size(); ++i) {
        const Record& record = model_.run.first_record(model_.run.sockets[i]);
        add_series(all, time_steps(model_, i, shown), record.host, std::to_string(record.socket));
    }
    return all;
}

std::vector<Series> NodeSeries::of_nodes(const Metric& metric) const {
    const Run& run = model_.run;
    std::map<std::string, size_t> sockets_to_come;
    for (const RunSocket& socket : run.sockets) ++sockets_to_come[run.first_record(socket).host];
    std::vector<Series> nodes;
    for (Series& socket : of_sockets(metric)) {
        --sockets_to_come[socket.host];
        socket.id.clear();
        if (nodes.empty() || nodes.back().host != socket.host) {
            nodes.push_back(std::move(socket));
            continue;
        }
        Series& node = nodes.back();
        node.mean += socket.mean;
        for (size_t i = 0; i < node.values.size(); ++i)
            node.values[i] =
                node.values[i].known() && socket.values[i].known() ? node.values[i] + socket.values[i] : Figure{};
    }
    std::erase_if(nodes,
                  [&](const Series& node) { return sockets_to_come[node.host] || lacks_a_socket(run, node.host); });
    return nodes;
}

std::vector<Series> NodeSeries::of_gpus(const Metric& metric) const {
    const Shown shown[] = {{{}, &metric}};
    std::vector<Series> all;
    for (size_t i = 0; i < model_.run.devices.size(); ++i) {
        const RunDevice& device = model_.run.devices[i];
        if (device.is_gpu() && device.is_used)
            add_series(all, time_steps_of_device(model_, i, shown), device.host(), device.about.id);
    }
    return all;
}

std::optional<Series> NodeSeries::of_ranks(const Node& node, const std::function<Figure(const Work&)>& figure_of,
                                           bool is_peak) const {
    const Figure of_all = figure_of(node.all);
    if (!of_all.known()) return std::nullopt;
    std::vector<TimeStep> steps;
    steps.reserve(node.steps.size());
    for (const Work& work : node.steps) {
        const auto time_ns = static_cast<uint64_t>(std::min(1e9 * work.sums[Quantity::time].value(), 0x1p62));
        steps.push_back({work.start_ns, time_ns, 0, {figure_of(work)}});
    }
    std::optional<Series> series = has_one_step() ? std::nullopt : in_equal_steps(steps, step_s_ * second, count_);
    if (!series) series = Series{.values = std::vector(has_one_step() ? 1 : count_, of_all), .mean = of_all.value()};
    series->host = node.host;
    (is_peak ? series->peak : series->mean) = of_all.value();
    return series;
}

std::vector<NodeSeries::Node> NodeSeries::nodes() const {
    const Run& run = model_.run;
    std::map<std::string, Node> by_host;
    std::map<std::string, unsigned> sockets;
    for (const RunSocket& socket : run.sockets) ++sockets[run.first_record(socket).host];
    for (const RunSocket& socket : run.sockets) {
        const Record& record = run.first_record(socket);
        const Machine& machine = record.machine;
        Node& node = by_host[record.host];
        node.host = record.host;
        node.all.cpus += machine.job_cpus;
        node.is_whole &= machine.job_cpus >= machine.cpus && sockets[record.host] >= machine.sockets;
        // Where no cpuset confines the job, only the batch system tells. A core has two CPUs at most.
        const unsigned cores = machine.allocation ? machine.allocation->cores : 0;
        const bool may_have_smt = record.core_plans.empty() || record.core_plans[0].smt;
        node.is_whole &= !cores || cores * (may_have_smt ? 2 : 1) >= machine.cpus * machine.sockets;
    }

    std::map<std::string_view, NodeWork> works;
    for (size_t i = 0; i < run.records.size(); ++i) works[run.records[i].host].add_record(run, i);
    const auto add = [&](size_t record, const Rank& rank, size_t round) {
        const std::string& host = run.records[record].host;
        if (!lacks_a_socket(run, host)) works[host].add_rank(model_, record, rank, round);
    };
    for (const RunRank& entry : run.ranks) add(entry.record, *entry.rank, run.round_of[entry.rank->id.world]);
    size_t own_round = run.rounds.size();
    for (const ScriptPart& part : run.script_parts) add(part.record, part.rank, own_round++);
    for (const auto& [host, seconds] : seconds_of_nodes(run)) {
        Node& node = by_host[host];
        works.at(host).put_into(node, seconds);
        if (!model_.job().inclusive[Quantity::max_rss].known() && !run.lost_ranks)
            node.all.sums[Quantity::max_rss] = {};
    }

    std::vector<Node> all;
    all.reserve(by_host.size());
    for (auto& [host, node] : by_host) all.push_back(std::move(node));
    return all;
}

}  // namespace jobmeter::merge
