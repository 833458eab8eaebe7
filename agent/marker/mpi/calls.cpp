// libjobmeter-mpi: makes each MPI call a region. It passes arguments on as machine words without looking at them,
// so it needs no mpi.h and serves every MPI.
#include <cstdint>

#include "agent/marker/mpi/function.hpp"
#include "agent/marker/mpi/weak_references.hpp"
#include "agent/marker/preload/markers.hpp"

// The linker's bounds of the section that holds the exported functions.
extern "C" [[gnu::visibility("hidden")]] const char __start_mpi_calls[], __stop_mpi_calls[];

namespace jobmeter::mpi {
namespace {

using preload::markers;

// Language bindings, PMPI tools and MPI itself call MPI functions too. Only the outermost call is the program's.
[[gnu::tls_model("initial-exec")]] thread_local bool is_inside_mpi;

std::atomic<bool> has_been_called;

[[gnu::constructor]] void hide_from_probes() { clear_weak_references(__start_mpi_calls, __stop_mpi_calls); }

struct Call {
    void* target;
    const char* region;  // null if it is not counted
};

[[gnu::noinline]] Call enter(Function& function, const void* caller) {
    void* target = function.target(caller);
    if (is_inside_mpi) return {target, nullptr};
    if (!has_been_called.load(std::memory_order_relaxed) && !has_been_called.exchange(true))
        hide_from_probes();  // again, for the plug-ins that were loaded since the start
    if (!markers.are_active()) return {target, nullptr};
    is_inside_mpi = true;
    markers.begin(function.region());
    return {target, function.region()};
}

[[gnu::noinline]] int leave(const char* region, int result) {
    if (!region) return result;
    markers.end(region);
    is_inside_mpi = false;
    return result;
}

}  // namespace

#define EACH_0(f)
#define EACH_1(f) f(1)
#define EACH_2(f) EACH_1(f), f(2)
#define EACH_3(f) EACH_2(f), f(3)
#define EACH_4(f) EACH_3(f), f(4)
#define EACH_5(f) EACH_4(f), f(5)
#define EACH_6(f) EACH_5(f), f(6)
#define EACH_7(f) EACH_6(f), f(7)
#define EACH_8(f) EACH_7(f), f(8)
#define EACH_9(f) EACH_8(f), f(9)
#define EACH_10(f) EACH_9(f), f(10)
#define EACH_11(f) EACH_10(f), f(11)
#define EACH_12(f) EACH_11(f), f(12)
#define EACH_13(f) EACH_12(f), f(13)
#define PARAMETER(number) std::uintptr_t word##number
#define ARGUMENT(number) word##number

// One '@' makes it a hidden version. The loader binds a program's calls to it, but dlsym passes over it, so a program
// that looks for MPI that way finds what it would have found without this library.
#define INTERCEPT(symbol, count)                                                                                   \
    extern "C"                                                                                                     \
        [[gnu::visibility("default"), gnu::section("mpi_calls")]] int jobmeter_##symbol(EACH_##count(PARAMETER)) { \
        static constinit Function function(#symbol);                                                               \
        const Call call = enter(function, __builtin_return_address(0));                                            \
        return leave(call.region,                                                                                  \
                     reinterpret_cast<int (*)(EACH_##count(PARAMETER))>(call.target)(EACH_##count(ARGUMENT)));     \
    }                                                                                                              \
    __asm__(".symver jobmeter_" #symbol "," #symbol "@JOBMETER");

// Open MPI's Fortran bindings, and some of MPICH's, call only the PMPI_ names.
#define CALL(name, count) INTERCEPT(MPI_##name, count) INTERCEPT(PMPI_##name, count)

#include "agent/marker/mpi/functions.def"

}  // namespace jobmeter::mpi
