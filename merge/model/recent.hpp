// What a running job did just before its last saves.
#pragma once

#include "merge/model/model.hpp"

namespace jobmeter::merge {

struct Recent {
    double time_s = 0;    // the longest of the sockets' stretches
    size_t nodes = 0;     // on which the job is being measured
    Sums sums;            // of one second
    unsigned region = 0;  // of the job's tree: where the ranks spent most of it, innermost
    std::vector<Shown> shown;
};

// Empty for a job that has ended, has long been silent, or lacks a socket.
std::optional<Recent> recent_figures(const Model& model);

}  // namespace jobmeter::merge
