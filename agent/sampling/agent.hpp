#pragma once

#include <random>

#include "agent/meters/source.hpp"
#include "agent/privileged/keeper.hpp"

namespace jobmeter {

// The agent's life after it has given up its privilege. The leader's connection is its stdin.
[[noreturn]] void serve_leader(Kernel& kernel, const Socket& socket, SocketAccess access, Keeper keeper);

// Until the next save: within 5% of the run, from 1 s to 60 s, and at random so that nodes do not save together.
Nanoseconds saving_interval(Nanoseconds elapsed, std::minstd_rand& random);

}  // namespace jobmeter
