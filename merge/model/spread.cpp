#include <algorithm>
#include <map>

#include "merge/input/progress.hpp"
#include "merge/model/model.hpp"
#include "merge/model/socket_figures.hpp"

namespace jobmeter::merge {
namespace {

// An outlier is far from the median both in plain terms and for this job: five median deviations are about 3.4 sigma.
constexpr double outlier_distance = 0.1, outlier_deviations = 5;

double median_of(std::vector<double> values) {
    std::ranges::sort(values);
    return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

std::set<std::string_view> hosts_with_other_steps(const Run& run, WhichSteps which) {
    struct Times {
        double all_s = 0,
               unusual_s = 0;  // the latter is higher by each rare step that it ran, and common one that it missed
    };
    std::map<std::string_view, Times> hosts;
    for (const RunSocket& socket : run.sockets) hosts.try_emplace(run.first_record(socket).host);
    for (const Step& step : run.steps) {
        if (which == WhichSteps::launches && !step.world) continue;
        std::set<std::string_view> in_step;
        for (const Step::Part& part : step.records) in_step.insert(run.records[part.record].host);
        for (const std::string_view host : in_step) {
            hosts[host].all_s += step.time_s;
            hosts[host].unusual_s += 2 * in_step.size() > hosts.size() ? -step.time_s : step.time_s;
        }
    }
    const auto median = [&](double Times::*part) {
        std::vector<double> values;
        values.reserve(hosts.size());
        for (const auto& [host, times] : hosts) values.push_back(times.*part);
        return values.empty() ? 0 : median_of(std::move(values));
    };
    const double usual_s = median(&Times::unusual_s), limit_s = outlier_distance / 2 * median(&Times::all_s);
    std::set<std::string_view> others;
    for (const auto& [host, times] : hosts) {
        if (times.unusual_s > usual_s + limit_s) others.insert(host);
    }
    return others;
}

Spread spread_of(const Metric& metric, const std::vector<NodeValue>& nodes, const std::set<std::string_view>& excused) {
    std::vector<double> values;
    values.reserve(nodes.size());
    for (const NodeValue& node : nodes) values.push_back(node.value);
    const double median = median_of(values);
    Spread spread{&metric, nodes.size(), *std::ranges::min_element(nodes, {}, &NodeValue::value),
                  *std::ranges::max_element(nodes, {}, &NodeValue::value), median};
    for (double& value : values) value = std::abs(value - median);
    const double limit = std::max(outlier_distance * median, outlier_deviations * median_of(values));
    const auto distance = [&](const NodeValue& node) { return std::abs(node.value - median); };
    std::ranges::copy_if(nodes, std::back_inserter(spread.outliers),
                         [&](const NodeValue& node) { return distance(node) > limit && !excused.contains(node.host); });
    std::ranges::stable_sort(spread.outliers, std::greater{}, distance);
    return spread;
}

std::map<std::string, Sums> sums_of_nodes(const Model& model) {
    const Run& run = model.run;
    const std::vector<Sums>& sockets = model.sockets;
    std::map<std::string, Sums> nodes;
    for (size_t i = 0; i < sockets.size(); ++i) {
        Sums& node = nodes[run.first_record(run.sockets[i]).host];
        for (const Quantity quantity : run.quantities.of_sockets) {
            if (counts_for_job(run.sockets[i], quantity)) node[quantity] += sockets[i][quantity];
        }
    }
    for (const auto& [host, seconds] : seconds_of_nodes(run)) nodes[host][Quantity::time] = Figure::real(seconds);
    for (const auto& [host, of_devices] : model.devices.of_hosts) {
        for (const Quantity quantity : run.quantities.of_devices) nodes[host][quantity] = of_devices[quantity];
    }
    // A node that lacks a socket would pass for a frugal one.
    if (run.lost_sockets) {
        for (const std::string& host : run.lost_sockets->hosts) nodes.erase(host);
    }
    return nodes;
}

std::vector<Spread> spread_over_nodes(const Model& model) {
    const std::map<std::string, Sums> nodes = sums_of_nodes(model);
    const std::set<std::string_view> excused = hosts_with_other_steps(model.run, WhichSteps::all);
    std::vector<Spread> spreads;
    for (const Shown& shown : shown_in(model.metrics, view::over_nodes)) {
        const Metric& metric = *shown.metric;
        std::vector<NodeValue> values;
        for (const auto& [host, sums] : nodes) {
            if (const Figure figure = metric.of(sums); figure.known()) values.push_back({host, figure.value()});
        }
        if (values.size() > 1) spreads.push_back(spread_of(metric, values, excused));
    }
    return spreads;
}

}  // namespace jobmeter::merge
