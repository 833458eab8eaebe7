/* Prints what --mpi adds to one MPI call, in calls of clock_gettime. Run it as: jobmeter run --mpi -- mpi_call
 * It alternates between two functions, which costs more than repeating one. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { rounds = 101, calls = 20000 };

typedef int Wait(MPI_Request*, MPI_Status*);
typedef int Test(MPI_Request*, int*, MPI_Status*);

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static double time_clock(void) {
    const double began = now();
    for (int call = 0; call < calls; ++call) now();
    return now() - began;
}

static double time_mpi(Wait* wait, Test* test) {
    MPI_Request request = MPI_REQUEST_NULL;
    int done = 0;
    const double began = now();
    for (int call = 0; call < calls; call += 2) {
        wait(&request, MPI_STATUS_IGNORE);
        test(&request, &done, MPI_STATUS_IGNORE);
    }
    return now() - began;
}

static int compare(const void* a, const void* b) {
    return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

int main(int argc, char** argv) {
    /* dlsym passes over the preloaded library. */
    Wait* plain_wait = (Wait*)dlsym(RTLD_DEFAULT, "MPI_Wait");
    Test* plain_test = (Test*)dlsym(RTLD_DEFAULT, "MPI_Test");
    if (plain_wait == MPI_Wait) {
        fputs("MPI calls are not intercepted: run this under jobmeter run --mpi\n", stderr);
        return 1;
    }
    MPI_Init(&argc, &argv);
    double ratios[rounds];
    for (int round = 0; round < rounds; ++round)
        ratios[round] = (time_mpi(MPI_Wait, MPI_Test) - time_mpi(plain_wait, plain_test)) / time_clock();
    qsort(ratios, rounds, sizeof *ratios, compare);
    printf("%.2f\n", ratios[rounds / 2]);
    return MPI_Finalize();
}
