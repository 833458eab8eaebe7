// What a merge does when memory runs out.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <exception>
#include <new>

#include "agent/base/error.hpp"

namespace jobmeter::merge {

// Returns work(), or throws Error if memory runs out. The JSON library allocates even to free a document, and a
// failure there cannot be caught. Then this process says the same, and exits with `last_status`.
template <class Work>
auto minding_memory(Work work, int last_status = 1) {
    static constexpr const char* cause = "there is not enough memory for a run of this size";
    static constexpr const char* remedy =
        "the records are unharmed: raise ulimit -v, or run jobmeter merge or diff on a node with more memory";
    static int status;
    static std::atomic<bool> has_run_out, is_said;
    static std::terminate_handler usual_end;
    static std::new_handler usual_shortage;
    status = last_status;
    has_run_out = false;
    usual_shortage = std::set_new_handler([] {
        has_run_out = true;
        throw std::bad_alloc();
    });
    usual_end = std::set_terminate([] {
        if (!has_run_out) usual_end();
        while (is_said.exchange(true)) pause();  // another thread is ending the process
        std::fprintf(stderr, "jobmeter: %s\n  remedy: %s\n", cause, remedy);
        _exit(status);
    });
    struct Restorer {
        ~Restorer() {
            std::set_new_handler(usual_shortage);
            std::set_terminate(usual_end);
        }
    } const restorer;
    try {
        return work();
    } catch (const std::bad_alloc&) {
        throw Error(cause, remedy);
    }
}

}  // namespace jobmeter::merge
