// Kokkos 3.4 to 3.6 ends a program whose InitArguments and environment name different tools. It compares them right
// after its call of getenv, and is mostly linked statically, so no earlier call shows the arguments. But it takes them
// by value, and so they lie on the stack of the thread that asks.
#pragma once

namespace jobmeter::kokkos {

// Something else that looks like them costs the regions, and does the program no harm.
bool stack_names_a_tool();

}  // namespace jobmeter::kokkos
