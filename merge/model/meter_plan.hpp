// Decides, host by host, which meters go into which of the job's sums, so that none that contain one another are added.
#pragma once

#include <string>
#include <vector>

#include "merge/input/run.hpp"

namespace jobmeter::merge {

// A quantity of a socket or a device that is added to a sum.
struct Use {
    Quantity from, into;
    double sign = 1;
    bool is_remainder = false;  // an estimate on its own, which completes a sum that was measured
};

// A sum that a host cannot give its part to.
struct Lack {
    Quantity quantity;
    const Absent* why;
    bool only_in_regions = false;  // the job and its steps have it from the device
};

struct MeterPlan {
    std::vector<std::vector<Use>> of_sockets, of_devices;  // as in the run
    std::vector<std::vector<Lack>> lacks;                  // for each socket: those of its host
    std::vector<bool> is_counted;                          // for each device: whether any sum of the job has it
    std::string scope;                                     // of the total, in words; empty if there is none
    bool total_is_partial = false;  // it lacks a GPU that was used, or a meter whose likes it has
    const Absent* no_total = nullptr;
    std::vector<std::string> hosts_with_narrow_meter;  // that reads less than the node's parts
};

MeterPlan plan_meters(const Run& run, const std::vector<Sums>& sockets, const std::vector<Sums>& devices);

}  // namespace jobmeter::merge
