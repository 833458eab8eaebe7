// The one model of a job, from which every report is written.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "merge/base/metrics.hpp"
#include "merge/input/run.hpp"
#include "merge/model/device_figures.hpp"
#include "merge/model/failures.hpp"
#include "merge/model/findings.hpp"
#include "merge/model/function_totals.hpp"
#include "merge/model/mesh.hpp"
#include "merge/model/mpi.hpp"
#include "merge/model/rank_figures.hpp"
#include "merge/model/region_tree.hpp"
#include "merge/model/split_errors.hpp"
#include "merge/model/tally.hpp"
#include "merge/model/unavailable.hpp"

namespace jobmeter::merge {

// What is known of a sum that is null.
struct Partial {
    const Metric* metric;
    Figure sum;
    size_t parts;  // ranks, or for the job's other sums sockets or devices
    bool of_ranks;
};

struct Region {
    Figure calls;
    size_t ranks = 0;
    Sums inclusive, exclusive;
    std::vector<Partial> partial;
    size_t sockets = 0;  // that hold its ranks
    SplitErrors inclusive_errors, exclusive_errors;
    Conduct conduct;

    // The most that one rank had in it. Does not exist for the job, or in records of older releases.
    Figure threads() const {
        return conduct.threads && !conduct.lacks_threads ? Figure::whole(conduct.threads) : Figure{};
    }
};

struct StepFigures {
    size_t ranks = 0;
    std::optional<int> exit_status;
    Sums sums;
};

struct NodeValue {
    std::string host;
    double value = 0;
};

struct Spread {
    const Metric* metric;
    size_t nodes = 0;  // that have the metric
    NodeValue min, max;
    double median = 0;
    std::vector<NodeValue> outliers;  // the farthest first
};

struct Overhead {
    double agent_cpu_s = 0;
    double agent_share = 0;  // of one core, on average over the sockets
    double marker_s = 0;
    double marker_share = 0;  // of the ranks' time
};

struct Model {
    Run run;
    RankFigures rank_figures;
    RegionTree tree;
    std::vector<Metric> metrics;
    std::vector<Region> regions;     // as in `tree`, so the first is the job
    std::vector<Sums> sockets;       // as in `run`
    std::vector<StepFigures> steps;  // as in `run`
    std::vector<Mirrored> mirrored;  // for each socket
    std::vector<const Metric*> rank_metrics;
    size_t nodes = 0;
    double rank_seconds = 0;  // summed over ranks
    double script_cpu_s = 0;  // the part of the job's CPU time that is no rank's
    std::vector<Spread> spreads;
    std::vector<Library> libraries;
    Overhead overhead;
    Unavailable unavailable;
    std::vector<Warning> warnings;
    std::vector<Finding> findings;
    std::vector<Failure> failures;
    DeviceFigures devices;
    std::optional<AllMpi> all_mpi;
    std::map<size_t, std::vector<CallerShare>> callers;  // by region, the largest first

    const Region& job() const { return regions.front(); }
    std::string_view verdict(size_t region, bool with_nested) const;  // empty if there is none
    std::vector<std::string_view> path(size_t region) const;
};

Model build_model(Run run, Workers& workers);

// By host, without those that lack a socket's record.
std::map<std::string, Sums> sums_of_nodes(const Model& model);
// The hosts that ran other steps than most did, as a script's own does. Their figures differ for that reason alone.
enum class WhichSteps { all, launches };
std::set<std::string_view> hosts_with_other_steps(const Run& run, WhichSteps which);
// Of one node or more. The hosts that are `excused` are no outliers.
Spread spread_of(const Metric& metric, const std::vector<NodeValue>& nodes, const std::set<std::string_view>& excused);

// Parts of build_model.
void add_up_regions(Model& model, Workers& workers);
Sums totals(const Run& run, const Tallies& tallies);
Figure unmarked_seconds(const Run& run, double job_s);
std::vector<StepFigures> figures_of_steps(const Model& model);
void add_scripts_counts(Model& model);
void add_vector_length_warning(Model& model);
void add_usage_of_job(Model& model);
void add_usage_of_steps(Model& model);
std::vector<Spread> spread_over_nodes(const Model& model);
std::vector<Warning> all_warnings(const Model& model);

}  // namespace jobmeter::merge
