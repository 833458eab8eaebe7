#pragma once

#include "common/record/document.hpp"

namespace jobmeter::record {

// Rewrites a record of an earlier version as this release would have written it, so that the reader knows one version
// only. Throws Damage.
void migrate(Document& document);

}  // namespace jobmeter::record
