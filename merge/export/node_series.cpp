#include "merge/export/node_series.hpp"

#include "common/os/clock.hpp"
#include "merge/input/progress.hpp"
#include "merge/model/time_steps.hpp"

namespace jobmeter::merge {
namespace {

constexpr uint64_t most_values = 2000;  // in a series, however far apart damaged records put their steps

uint64_t end_of_run_ns(const Run& run) {
    uint64_t end = 0;
    for (size_t i = 0; i < run.records.size(); ++i) end = std::max(end, run.offsets_ns[i] + run.records[i].time_ns);
    return end;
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

}  // namespace

uint64_t NodeSeries::step_s() const {
    uint64_t step_ns = std::max<uint64_t>(end_of_run_ns(model_.run) / most_values, 1);
    for (const Record& record : model_.run.records)
        step_ns = std::max(step_ns, std::min(record.timeline.step_ns, record.time_ns));
    return (step_ns + second - 1) / second;
}

std::vector<Series> NodeSeries::of_sockets(const Metric& metric) const {
    const Run& run = model_.run;
    const uint64_t step_ns = step_s() * second;
    const size_t count = count_of_steps(run, step_ns);
    const Shown shown[] = {{{}, &metric}};
    std::vector<Series> all;
    for (size_t i = 0; i < run.sockets.size(); ++i) {
        std::optional<Series> series = in_equal_steps(time_steps(model_, i, shown), step_ns, count);
        if (!series) continue;
        series->host = run.first_record(run.sockets[i]).host;
        series->id = std::to_string(run.first_record(run.sockets[i]).socket);
        all.push_back(std::move(*series));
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
    const Run& run = model_.run;
    const uint64_t step_ns = step_s() * second;
    const size_t count = count_of_steps(run, step_ns);
    const Shown shown[] = {{{}, &metric}};
    std::vector<Series> all;
    for (size_t i = 0; i < run.devices.size(); ++i) {
        if (!run.devices[i].is_gpu() || !run.devices[i].is_used) continue;
        std::optional<Series> series = in_equal_steps(time_steps_of_device(model_, i, shown), step_ns, count);
        if (!series) continue;
        series->host = run.devices[i].host();
        series->id = run.devices[i].about.id;
        all.push_back(std::move(*series));
    }
    return all;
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
        node.cpus += machine.job_cpus;
        node.is_whole &= machine.job_cpus >= machine.cpus && sockets[record.host] >= machine.sockets;
        // Where no cpuset confines the job, only the batch system tells. A core has two CPUs at most.
        const unsigned cores = machine.allocation ? machine.allocation->cores : 0;
        const bool may_have_smt = record.core_plans.empty() || record.core_plans[0].smt;
        node.is_whole &= !cores || cores * (may_have_smt ? 2 : 1) >= machine.cpus * machine.sockets;
    }
    for (const auto& [host, seconds] : seconds_of_nodes(run))
        by_host[host].sums[Quantity::time] = Figure::real(seconds);

    std::map<std::pair<std::string, size_t>, Figure> memory;  // of what ran on a host at once
    const auto add = [&](size_t record, const Rank& rank, size_t round) {
        Node& node = by_host[run.records[record].host];
        if (lacks_a_socket(run, node.host)) return;
        const Sums sums = model_.rank_figures.whole_run(record, rank).sums;
        // The script's short stretches often lack a figure, which must not take away the ranks'.
        const auto counts = [&](Quantity quantity) { return round < run.rounds.size() || sums[quantity].known(); };
        for (const Quantity quantity : run.quantities.of_ranks) {
            if (counts(quantity)) node.sums[quantity] += sums[quantity];
        }
        if (counts(Quantity::max_rss)) memory[{node.host, round}] += sums[Quantity::max_rss];
        node.kernel_s += to_seconds(rank.kernel_ns);
    };
    for (const RunRank& entry : run.ranks) add(entry.record, *entry.rank, run.round_of[entry.rank->id.world]);
    size_t own_round = run.rounds.size();
    for (const ScriptPart& part : run.script_parts) add(part.record, part.rank, own_round++);
    const Figure of_job = model_.job().inclusive[Quantity::max_rss];
    for (const auto& [where, bytes] : memory) {
        Figure& peak = by_host[where.first].sums[Quantity::max_rss];
        if (bytes.value() > peak.value() && (of_job.known() || run.lost_ranks)) peak = bytes;
    }

    std::vector<Node> all;
    all.reserve(by_host.size());
    for (auto& [host, node] : by_host) all.push_back(std::move(node));
    return all;
}

}  // namespace jobmeter::merge
