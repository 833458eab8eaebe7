// Compares jobmeter's figures with those of perf and LIKWID, where they are installed.
#pragma once

#include "launcher/commands/doctor/validation.hpp"

namespace jobmeter {

// `brief` is the report of the doctor's brief load. Empty where there is nothing to compare, or nothing to compare
// with.
std::vector<Check> compare_with_peers(const nlohmann::json& brief);

// These take a tool's output, and are empty where it lacks the figure or a part of it.
// Of `perf stat -x';' -A --no-merge`: in the event's unit, over all CPUs and boxes.
std::optional<double> perf_rate(std::string_view output, std::string_view event);
// Of `perf stat -x';'`.
std::optional<double> perf_ipc(std::string_view output);
// Of `likwid-powermeter`: over all sockets.
std::optional<double> likwid_watts(std::string_view output, std::string_view domain);

}  // namespace jobmeter
