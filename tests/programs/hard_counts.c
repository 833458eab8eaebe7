/* Work whose core counts are hard to get right, for a virtual node.
 *
 *   hard_counts calls     frequent short calls between stretches of computation, as under --mpi
 *   hard_counts worker    one thread does all the work, and sleeps whenever the main thread passes a marker */
#include <jobmeter.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <time.h>

#include "vnode.h"

static double clock_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void work(const char* activity, const char* label, double seconds) {
    vnode_activity(activity, label);
    for (const double end = clock_seconds() + seconds; clock_seconds() < end;) continue;
}

static void make_calls(void) {
    for (const double end = clock_seconds() + 1.5; clock_seconds() < end;) {
        work("stream", "outside", 0.002);
        vnode_activity("spin", "call");
        for (const double last = clock_seconds() + 0.001; clock_seconds() < last;) {
            jobmeter_begin("call");
            for (const double done = clock_seconds() + 20e-6; clock_seconds() < done;) continue;
            jobmeter_end("call");
        }
    }
}

static const struct task {
    const char *region, *activity;
    double seconds;
} tasks[] = {{"long", "stream", 0.9}, {"short", "dgemm", 0.02}, {"tiny", "branchy", 0.0005}};
static const struct task* posted_task;
static sem_t posted, done;

static void* serve(void* unused) {
    for (; sem_wait(&posted) == 0; sem_post(&done)) {
        work(posted_task->activity, posted_task->region, posted_task->seconds);
        vnode_activity("idle", NULL);
    }
    return unused;
}

static void use_worker(void) {
    pthread_t worker;
    vnode_activity("idle", NULL);
    sem_init(&posted, 0, 0);
    sem_init(&done, 0, 0);
    pthread_create(&worker, NULL, serve, NULL);
    for (posted_task = tasks; posted_task < tasks + 3; ++posted_task) {
        jobmeter_begin(posted_task->region);
        sem_post(&posted);
        sem_wait(&done);
        jobmeter_end(posted_task->region);
    }
}

int main(int argc, char** argv) {
    argc > 1 && strcmp(argv[1], "worker") == 0 ? use_worker() : make_calls();
    return 0;
}
