#include "common/os/threads.hpp"

#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

namespace jobmeter {

void make_threads_small(Heaps heaps) {
    constexpr size_t stack_size = 1 << 20;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);

    rlimit address_space{};
    getrlimit(RLIMIT_AS, &address_space);
    if (heaps == Heaps::one || address_space.rlim_cur != RLIM_INFINITY) mallopt(M_ARENA_MAX, 1);
}

}  // namespace jobmeter
