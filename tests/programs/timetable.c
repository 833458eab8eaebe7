/* An MPI program whose ranks each sleep through a timetable of their own, and tell a virtual node what it counts as.
 *
 *   timetable FOLDER
 *
 * FOLDER/RANK has a line for each stretch: when it ends in seconds, its activity, and its region or "-" for none.
 * Stretches in a row in one region are one visit. */
#include <errno.h>
#include <jobmeter.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "vnode.h"

static void sleep_till(double moment) {
    const struct timespec time = {(time_t)moment, (long)(1e9 * (moment - (double)(time_t)moment))};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR) continue;
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char path[4096], until[32], activity[32], region[32], open[32] = "-";
    snprintf(path, sizeof path, "%s/%d", argv[1], rank);
    FILE* file = fopen(path, "r");
    if (!file) return MPI_Abort(MPI_COMM_WORLD, 2);

    MPI_Barrier(MPI_COMM_WORLD);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    double start = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec + 0.2;
    MPI_Bcast(&start, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    vnode_activity("idle", NULL);
    sleep_till(start);
    while (fscanf(file, "%31s %31s %31s", until, activity, region) == 3) {
        const int moves = strcmp(region, open) != 0;
        if (moves && strcmp(open, "-") != 0) jobmeter_end(open);
        vnode_activity(activity, region);
        if (moves && strcmp(region, "-") != 0) jobmeter_begin(region);
        memcpy(open, region, sizeof open);
        sleep_till(start + strtod(until, NULL));
    }
    if (strcmp(open, "-") != 0) jobmeter_end(open);
    vnode_activity("idle", NULL);
    fclose(file);
    return MPI_Finalize();
}
