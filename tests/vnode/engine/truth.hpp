// The truth file.
#pragma once
#include "bench.hpp"

// Writes to fd and closes it. On failure, returns false and sets errno.
bool write_truth(const Bench& bench, int fd, double now);
