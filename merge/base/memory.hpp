// What a merge does when memory runs out.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <exception>
#include <new>

#include "common/os/error.hpp"

namespace jobmeter::merge {

constexpr const char* shortage_cause = "there is not enough memory for a run of this size";
constexpr const char* shortage_remedy =
    "the records are unharmed: raise ulimit -v, or run jobmeter merge or diff on a node with more memory";

// The JSON library allocates even to free a document, and a failure there cannot be caught. From now on this process
// then names the cause and exits with this status, instead of aborting.
inline void prepare_for_shortage(int last_status) {
    static std::atomic<int> status;
    static std::atomic<bool> has_run_out, is_said;
    static const std::terminate_handler usual_end = std::set_terminate([] {
        if (!has_run_out) usual_end();
        while (is_said.exchange(true)) pause();  // another thread is ending the process
        std::fprintf(stderr, "jobmeter: %s\n  remedy: %s\n", shortage_cause, shortage_remedy);
        _exit(status);
    });
    status = last_status;
    has_run_out = false;
    std::set_new_handler([] {
        has_run_out = true;
        throw std::bad_alloc();
    });
}

// Returns work(), or throws Error if memory runs out.
template <class Work>
auto minding_memory(Work work, int last_status = 1) {
    prepare_for_shortage(last_status);
    try {
        return work();
    } catch (const std::bad_alloc&) {
        throw Error(shortage_cause, shortage_remedy);
    }
}

}  // namespace jobmeter::merge
