#include "agent/marker/mpi/function.hpp"

#include <dlfcn.h>
#include <link.h>

#include <climits>
#include <cstdio>
#include <cstdlib>

#include "agent/marker/mpi/start.hpp"
#include "agent/marker/preload/markers.hpp"

namespace jobmeter::mpi {
namespace {

constexpr std::uintptr_t smallest_page = 4096;

int fail_for_lack_of_mpi() { return 15; }  // MPICH's MPI_ERR_OTHER, and an error in every MPI

// Among the object and what it needs. dlsym never gives jobmeter's own functions: see interposer.cpp.
void* in_scope_of(const char* object, const char* symbol) {
    void* handle = *object ? dlopen(object, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (!handle) return nullptr;
    void* found = dlsym(handle, symbol);
    dlclose(handle);
    return found;
}

// One object at a time, as the loader cannot be used safely inside dl_iterate_phdr.
void* in_any_scope(const char* symbol) {
    struct Choice {
        int to_skip;
        char path[PATH_MAX];
    } choice{};
    const auto copy_path = [](dl_phdr_info* object, size_t, void* pointer) {
        auto& wanted = *static_cast<Choice*>(pointer);
        if (wanted.to_skip-- > 0) return 0;
        std::snprintf(wanted.path, sizeof wanted.path, "%s", object->dlpi_name);
        return 1;
    };
    for (int index = 1;; ++index) {
        choice.to_skip = index;
        if (!dl_iterate_phdr(copy_path, &choice)) return nullptr;
        if (void* found = in_scope_of(choice.path, symbol)) return found;
    }
}

void* in_a_plugin(const void* caller, const char* symbol) {
    Dl_info info{};
    void* found = dladdr(caller, &info) ? in_scope_of(info.dli_fname, symbol) : nullptr;
    // After a tail call, the return address is not in the object that made the call.
    return found ? found : in_any_scope(symbol);
}

// Its address is remembered, so its library has to stay.
void keep_loaded(const void* function) {
    if (Dl_info info{}; dladdr(function, &info)) dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

void say_missing(const char* symbol) {
    static std::atomic<bool> said;
    if (said.exchange(true)) return;
    char cause[160];
    std::snprintf(cause, sizeof cause, "the program calls %s, which no library of its own defines", symbol);
    preload::say_in_first_rank(cause, "run it without --mpi");
}

}  // namespace

void* Function::target_by_caller(const void* caller) {
    const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(caller) / smallest_page;
    const Binding* known = bindings_.load(std::memory_order_acquire);
    for (const Binding* binding = known; binding; binding = binding->next) {
        if (binding->callers_page == page) return binding->target;
    }

    const preload::ErrorsKept errors_kept;
    // Before glibc 2.36, RTLD_NEXT finds hidden versions too. Only the library for plug-ins comes after this one.
    void* global = dlsym(awaits_plugins ? RTLD_DEFAULT : RTLD_NEXT, symbol_);
    void* found = global ? global : in_a_plugin(caller, symbol_);
    if (!found) {
        say_missing(symbol_);
        return reinterpret_cast<void*>(fail_for_lack_of_mpi);
    }
    keep_loaded(found);
    if (global && !known) {
        common_target_.store(found, std::memory_order_release);
    } else if (auto* added = static_cast<Binding*>(std::malloc(sizeof(Binding)))) {
        *added = {page, found, known};
        while (!bindings_.compare_exchange_weak(added->next, added)) continue;
    }
    return found;
}

}  // namespace jobmeter::mpi
