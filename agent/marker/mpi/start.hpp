#pragma once

namespace jobmeter::mpi {

// Whether the process started with this library preloaded and without any MPI function.
// It is set before any constructor runs.
inline constinit bool awaits_plugins = false;

}  // namespace jobmeter::mpi
