#pragma once

namespace jobmeter {

// `jobmeter restore`, for an epilog: undoes what killed jobs left changed on this node. Throws Error.
void restore_settings();

}  // namespace jobmeter
