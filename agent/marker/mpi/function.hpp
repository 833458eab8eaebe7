// Finds the function that a call would have reached without this library.
#pragma once

#include <atomic>
#include <cstdint>

namespace jobmeter::mpi {

class Function {
public:
    constexpr explicit Function(const char* symbol) : symbol_(symbol) {}

    // The same for MPI_x and PMPI_x.
    const char* region() const { return symbol_ + (symbol_[0] == 'P'); }

    // For a call that returns to `caller`. Where there is no such function, one that fails.
    void* target(const void* caller) {
        void* common = common_target_.load(std::memory_order_acquire);
        return common ? common : target_by_caller(caller);
    }

private:
    // Plug-ins loaded with RTLD_LOCAL may each have their own MPI, such as a solver's serial stand-in.
    struct Binding {
        std::uintptr_t callers_page;
        void* target;
        const Binding* next;
    };

    void* target_by_caller(const void* caller);

    const char* symbol_;
    std::atomic<void*> common_target_{};
    std::atomic<const Binding*> bindings_{};
};

}  // namespace jobmeter::mpi
