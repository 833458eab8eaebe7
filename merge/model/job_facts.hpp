#pragma once

#include <optional>
#include <string>

#include "merge/input/run.hpp"

namespace jobmeter::merge {

// When the job began. A run of an older release has that only in its records, or nowhere.
std::optional<uint64_t> start_unix_ns(const Run& run);

// The same, as in "2026-12-31T09:19:41Z".
std::optional<std::string> started_text(const Run& run);
std::string utc_text(uint64_t unix_ns);

}  // namespace jobmeter::merge
