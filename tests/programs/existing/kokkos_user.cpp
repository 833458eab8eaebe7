// Kokkos's annotations, for the real library.
#include <Kokkos_Core.hpp>
#include <memory>

int main(int argc, char** argv) {
    // With "arguments TOOL", the program names the tool itself.
    Kokkos::InitArguments arguments;
    if (argc == 3) arguments.tool_lib = argv[2];
    const auto kokkos =
        argc == 3 ? std::make_unique<Kokkos::ScopeGuard>(arguments) : std::make_unique<Kokkos::ScopeGuard>(argc, argv);
    const Kokkos::View<int*> values("values", 1000);
    int sum = 0;
    for (int step = 0; step < 2; ++step) {
        Kokkos::Profiling::pushRegion("solve");
        Kokkos::parallel_for("fill", 1000, [=](int i) { values(i) = i; });
        Kokkos::parallel_reduce(
            "sum", 1000, [=](int i, int& part) { part += values(i); }, sum);
        Kokkos::Profiling::popRegion();
    }
    return sum != 499500;
}
