// libjobmeter: the two calls, and the state of the process and its threads behind them.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "agent/marker/handshake.hpp"
#include "agent/marker/region_stack.hpp"
#include "agent/marker/unseen.hpp"

namespace jobmeter::marker {
namespace {

// In memory that the kernel wipes in a child, however it was forked. So a child never touches its parent's tables.
struct Process {
    Tables* tables;
    bool from_tsc, has_core_counters;
    pthread_once_t child_asks;
    std::atomic<bool> slot_taken[max_threads];
    PathIndex index;
    CoreReader core;
    RegionStack stacks[max_threads];
    RegionStack ignored;  // never attached: for the threads past the limit
};

Process* process;
pthread_key_t thread_end;
[[gnu::tls_model("initial-exec")]] thread_local RegionStack* own_stack;

void end_thread(void* pointer) {
    auto* stack = static_cast<RegionStack*>(pointer);
    own_stack = nullptr;
    if (!stack->is_attached()) return;  // it is the parent's, from before a fork
    stack->detach();
    process->slot_taken[stack - process->stacks] = false;
}

// A new thread carries on the tallies of one that has ended, as the two never ran at once.
Id take_slot() {
    if (syscall(SYS_gettid) == getpid()) return main_thread;
    Id slot = main_thread + 1;
    while (slot < max_threads && process->slot_taken[slot].exchange(true)) ++slot;
    return slot;
}

[[gnu::noinline]] RegionStack* begin_thread() {
    if (!process->tables) return own_stack = &process->ignored;
    Tables& tables = *process->tables;
    const Id slot = take_slot();
    if (slot == max_threads) {
        tables.limits_reached[threads_limit].add_among_threads(1);
        return own_stack = &process->ignored;
    }
    tables.worker_count.raise_among_threads(slot);
    const bool reads_core = slot == main_thread && process->has_core_counters;
    if (slot != main_thread && process->core.has_sve()) note_vector_length(tables);
    own_stack = &process->stacks[slot];
    own_stack->attach(tables, process->index, slot, process->from_tsc, reads_core ? &process->core : nullptr);
    pthread_setspecific(thread_end, own_stack);
    return own_stack;
}

void* map_memory(size_t size, int flags, int fd, int advice) {
    void* memory = map_unseen(size, flags | MAP_NORESERVE, fd);
    if (memory == MAP_FAILED) return nullptr;
    madvise(memory, size, MADV_DONTDUMP);
    madvise(memory, size, MADV_NOHUGEPAGE);  // it is touched sparsely
    if (madvise(memory, size, advice) == 0) return memory;
    munmap(memory, size);
    return nullptr;
}

void attach_process(const Grant& grant) {
    auto* tables = static_cast<Tables*>(map_memory(sizeof(Tables), MAP_SHARED, grant.tables, MADV_DONTFORK));
    auto* state = static_cast<Process*>(map_memory(sizeof(Process), MAP_PRIVATE | MAP_ANONYMOUS, -1, MADV_WIPEONFORK));
    close(grant.tables);
    if (!tables || !state || (!process && pthread_key_create(&thread_end, end_thread) != 0)) return;
    state->tables = tables;
    state->from_tsc = grant.from_tsc;
    state->index.attach(*tables);
    state->has_core_counters = state->core.attach(*tables, grant.from_tsc, grant.groups, grant.group_count);
    tables->attached.set(1);
    __atomic_store_n(&process, state, __ATOMIC_RELEASE);
    begin_thread();
}

// At load time, so that no region pays for it.
[[gnu::constructor]] void start_library() {
    const int saved_errno = errno;
    if (Grant grant{}; ask_leader(grant)) attach_process(grant);
    errno = saved_errno;
}

[[gnu::destructor]] void end_library() {
    if (process && own_stack == &process->stacks[main_thread]) process->core.read_at_exit();
}

// A forked child gets tables of its own only when it begins a region, so that other forks cost nothing.
[[gnu::noinline]] void prepare_to_begin() {
    if (Process* state = process; !state->tables) pthread_once(&state->child_asks, start_library);
    if (!own_stack || (!own_stack->is_attached() && own_stack != &process->ignored)) begin_thread();
}

[[gnu::noinline]] void first_begin(const char* name) {
    prepare_to_begin();
    own_stack->begin(name);
}

[[gnu::noinline]] void first_end(const char* name) { begin_thread()->end(name); }

}  // namespace
}  // namespace jobmeter::marker

// Aligned, so that what a marker costs does not change with the code before it.
extern "C" [[gnu::visibility("default"), gnu::aligned(64)]] void jobmeter_begin(const char* name) {
    using namespace jobmeter::marker;
    if (process) is_rare(!own_stack) || is_rare(!own_stack->is_attached()) ? first_begin(name) : own_stack->begin(name);
}

extern "C" [[gnu::visibility("default"), gnu::aligned(64)]] void jobmeter_end(const char* name) {
    using namespace jobmeter::marker;
    if (process) is_rare(!own_stack) ? first_end(name) : own_stack->end(name);
}

// For the library of --mpi alone.
extern "C" [[gnu::visibility("default"), gnu::aligned(64)]] void jobmeter_begin_call(const char* name) {
    using namespace jobmeter::marker;
    if (!process) return;
    if (is_rare(!own_stack) || is_rare(!own_stack->is_attached())) prepare_to_begin();
    own_stack->begin_call(name);
}

extern "C" [[gnu::visibility("default"), gnu::aligned(64)]] const jobmeter::marker::CallSample* jobmeter_end_call(
    const char* name) {
    using namespace jobmeter::marker;
    return process && own_stack ? own_stack->end_call(name) : nullptr;
}
