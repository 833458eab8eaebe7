// The job's figures by node and over time, in equal steps of whole seconds, as monitoring systems keep them.
#pragma once

#include "merge/model/model.hpp"

namespace jobmeter::merge {

struct Series {
    std::string host, id;        // the id is a socket's or a device's, and empty for a node
    std::vector<Figure> values;  // one does not exist where nothing was measured
    double mean = 0;             // over the time that was measured
};

class NodeSeries {
public:
    explicit NodeSeries(const Model& model) : model_(model) {}

    // The shortest that no record's timeline is coarser than.
    uint64_t step_s() const;

    // Of a rate that the hardware counts. Those that lack it are left out, and so is a node of which a socket does.
    std::vector<Series> of_sockets(const Metric& metric) const;
    std::vector<Series> of_nodes(const Metric& metric) const;
    std::vector<Series> of_gpus(const Metric& metric) const;

    // What has no timeline: the sums of the ranks and the script, for all the time in which a node was measured.
    struct Node {
        std::string host;
        Sums sums;
        double kernel_s = 0, cpus = 0;
        bool is_whole = true;  // the job had all of it
    };
    std::vector<Node> nodes() const;

private:
    const Model& model_;
};

}  // namespace jobmeter::merge
