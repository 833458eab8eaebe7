#pragma once

namespace jobmeter {

// Gives up every capability and any borrowed id, for good. Capabilities belong to threads, so it must come before
// the second thread. Aborts if it fails.
void drop_privilege();

}  // namespace jobmeter
