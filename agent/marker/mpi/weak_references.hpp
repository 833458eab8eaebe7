// A program may ask whether it has MPI, or a function of a newer MPI, by testing a weak symbol for null. This library
// would make every answer yes.
#pragma once

namespace jobmeter::mpi {

// Sets to null each weak reference to code from `begin` to `end` that nothing else would have satisfied.
void clear_weak_references(const void* begin, const void* end);

}  // namespace jobmeter::mpi
