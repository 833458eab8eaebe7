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

Spread spread_of(const Metric& metric, const std::vector<NodeValue>& nodes) {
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
                         [&](const NodeValue& node) { return distance(node) > limit; });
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
    std::vector<Spread> spreads;
    for (const Shown& shown : shown_in(model.metrics, view::over_nodes)) {
        const Metric& metric = *shown.metric;
        std::vector<NodeValue> values;
        for (const auto& [host, sums] : nodes) {
            if (const Figure figure = metric.of(sums); figure.known()) values.push_back({host, figure.value()});
        }
        if (values.size() > 1) spreads.push_back(spread_of(metric, values));
    }
    return spreads;
}

}  // namespace jobmeter::merge
