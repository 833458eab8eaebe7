// Divides the counter of a slow sensor among regions. docs/devices.md explains it.
#pragma once

#include "merge/model/split.hpp"

namespace jobmeter::merge {

// Times the highest rate that was seen: what a short visit may reach, where no limit is known.
inline constexpr double unseen_peak = 4;

// `highest_per_s`: in the counter's unit, the most that the device can reach, if that is known.
Division divide_slow_counter(const Record& record, const Counter& counter, std::optional<double> highest_per_s);

// The same for a socket's counter that is integrated from a level. Its agent samples far more often than that moves.
Division divide_socket_level(const Record& record, const Counter& counter);

}  // namespace jobmeter::merge
