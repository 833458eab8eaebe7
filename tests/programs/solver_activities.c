/* Preloaded into examples/solver on a virtual node, whose counters follow what a thread declares and not what it
 * executes. Declares an activity for each of the solver's regions. */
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

void jobmeter_begin(const char* name) {
    ((marker*)dlsym(RTLD_NEXT, "jobmeter_begin"))(name);
    vnode_activity(activity_in(name), name);
}

void jobmeter_end(const char* name) {
    vnode_activity("idle", NULL);
    ((marker*)dlsym(RTLD_NEXT, "jobmeter_end"))(name);
}
