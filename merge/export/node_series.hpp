// The job's figures by node and over time, in equal steps of whole seconds, as monitoring systems keep them.
#pragma once

#include <functional>

#include "merge/model/time_steps.hpp"

namespace jobmeter::merge {

struct Series {
    std::string host, id;        // the id is a socket's or a device's, and empty for a node
    std::vector<Figure> values;  // one does not exist where nothing was measured
    double mean = 0;             // over the time that was measured
    double peak = 0;             // of a level, which may have lasted less than one step
};

class NodeSeries {
public:
    explicit NodeSeries(const Model& model);

    // The shortest that no record's timeline is coarser than.
    uint64_t step_s() const { return step_s_; }

    // Of a rate that the hardware counts. Those that lack it are left out, and so is a node of which a socket does.
    std::vector<Series> of_sockets(const Metric& metric) const;
    std::vector<Series> of_nodes(const Metric& metric) const;
    std::vector<Series> of_gpus(const Metric& metric) const;

    // What has no timeline: the sums of the ranks and the script, in a stretch for which a node was measured.
    struct Work {
        Sums sums;
        double kernel_s = 0, cpus = 0;
        uint64_t start_ns = 0;
    };
    struct Node {
        std::string host;
        Work all;
        std::vector<Work> steps;  // by start
        bool is_whole = true;     // the job had all of it
    };
    std::vector<Node> nodes() const;

    // Holds each of the job's steps at its own figure. A job of one step has one value, for all its time.
    std::optional<Series> of_ranks(const Node& node, const std::function<Figure(const Work&)>& figure_of,
                                   bool is_peak) const;
    bool has_one_step() const { return model_.run.steps.size() < 2; }

private:
    void add_series(std::vector<Series>& all, const std::vector<TimeStep>& steps, const std::string& host,
                    const std::string& id) const;

    const Model& model_;
    uint64_t step_s_;
    size_t count_;  // of a series' values
};

}  // namespace jobmeter::merge
