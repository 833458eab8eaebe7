/* Threads that share nothing and never wait for each other mark the same regions, and later ones take their places.
 * BEGIN and END name the markers. The main thread marks last, when another one has set everything up. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

void BEGIN(const char*), END(const char*);

enum { waves = 3, threads = 4, names = 20 };

static atomic_int finished;

static void* mark(void* unused) {
    for (int number = 0; number < names; ++number) {
        char name[32];
        snprintf(name, sizeof name, "a region with the number %d", number);
        BEGIN(name);
        END(name);
    }
    atomic_fetch_add_explicit(&finished, 1, memory_order_relaxed);
    return unused;
}

int main(void) {
    pthread_t started[waves * threads];
    for (int count = 0; count < waves * threads;) {
        for (int thread = 0; thread < threads; ++thread) pthread_create(&started[count++], NULL, mark, NULL);
        /* A join would order the waves, and hide races between them. */
        while (atomic_load_explicit(&finished, memory_order_relaxed) < count) usleep(1000);
        usleep(20000);
    }
    mark(NULL);
    for (int thread = 0; thread < waves * threads; ++thread) pthread_join(started[thread], NULL);
    return 0;
}
