// The leader's half of --no-shared-fs: the agents write to memory, and the leader sends what they saved.
#pragma once

#include "launcher/options/settings.hpp"
#include "launcher/store/record_store.hpp"

namespace jobmeter {

// Throws Error where the outer process cannot be reached.
std::unique_ptr<RecordStore> store_over_network(const Settings& settings);

}  // namespace jobmeter
