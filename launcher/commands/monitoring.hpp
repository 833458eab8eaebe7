// `jobmeter watch` and `jobmeter export`, which only read a run's folder.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace jobmeter {

struct WatchRequest {
    std::string folder;
    bool once = false, json = false;
    double interval_s = 2;
};

struct ExportRequest {
    std::string folder, format, output;
    std::map<std::string, std::string> facts;  // by the keys of ClusterCockpit's meta.json; empty ones were not given
};

// What a site knows of a job better than the job's own folder does.
struct ArchiveOption {
    const char *key, *option, *help;
    const char* choices = "";  // separated by spaces
};
inline constexpr ArchiveOption archive_options[] = {
    {"jobId", "--job-id", "The job's number [default: the batch system's]"},
    {"user", "--user", "[default: who ran the job]"},
    {"project", "--project", "[default: the batch job's account]"},
    {"cluster", "--cluster", "[default: Slurm's]"},
    {"subCluster", "--subcluster", "As in the site's cluster.json"},
    {"partition", "--partition", "[default: the batch job's]"},
    {"shared", "--shared", "[default: none if the job had whole nodes, else multi_user]",
     "none single_user multi_user"},
    {"jobState", "--state", "[default: by the job's exit status]",
     "running completed failed cancelled timeout preempted out_of_memory node_fail deadline"},
};

// These return the exit status, or throw Error.
int run_watch(const WatchRequest& request);
int run_export(const ExportRequest& request);

// As much of the text as a terminal of this size shows without scrolling.
std::string fitted_to_screen(std::string_view text, size_t rows, size_t columns);

}  // namespace jobmeter
