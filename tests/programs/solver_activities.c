/* Preloaded into examples/solver on a virtual node, whose counters follow what a thread declares and not what it
 * executes. Declares an activity for each of the solver's regions, and stretches those that the node's limits slow
 * down. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#include "vnode.h"

typedef void marker(const char* name);

static const char* activity_in(const char* region) {
    if (strcmp(region, "diffuse") == 0) return "stream";
    if (strcmp(region, "react") == 0) return "dgemm";
    if (strcmp(region, "halo") == 0) return "spin";
    return strcmp(region, "setup") == 0 ? "branchy" : "idle";
}

static double began; /* the innermost region; the outer one is idle, and so never stretched */

static double clock_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void jobmeter_begin(const char* name) {
    ((marker*)dlsym(RTLD_NEXT, "jobmeter_begin"))(name);
    vnode_activity(activity_in(name), name);
    began = clock_seconds();
}

void jobmeter_end(const char* name) {
    vnode_sleep((clock_seconds() - began) * (1 / vnode_pace() - 1));
    vnode_activity("idle", NULL);
    ((marker*)dlsym(RTLD_NEXT, "jobmeter_end"))(name);
}
