/* An MPI program whose ranks sleep through marked steps at agreed times, and tell a virtual node what each step
 * counts as. Sleeping lets many ranks keep time on a few real cores.
 *
 *   schedule [-r ROUNDS] [-u UNEVENNESS] [-x segv|abort|kill] [-s CHILDREN] REGION=ACTIVITY:MILLISECONDS...
 *
 * REGION may be OUTER/INNER. With -u, each rank's steps differ in length by up to that fraction, and it spends the
 * rest of a round in "wait". With -x, the last rank ends that way inside its last step. With -s, that many ranks
 * are spawned to follow the same schedule. */
#include <errno.h>
#include <jobmeter.h>
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "vnode.h"

enum { MOST_STEPS = 16 };

struct step {
    char *label, *outer, *inner, *activity;
    double seconds;
};

static double clock_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void sleep_till(double moment) {
    const struct timespec time = {(time_t)moment, (long)(1e9 * (moment - (double)(time_t)moment))};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR) continue;
}

static struct step parse_step(char* text) {
    struct step step = {0};
    step.label = strsep(&text, "=");
    step.activity = strsep(&text, ":");
    step.seconds = strtod(text, NULL) / 1000;
    step.inner = strdup(step.label);
    step.outer = strsep(&step.inner, "/");
    return step;
}

static void end_badly(const char* how) {
    const struct rlimit no_core = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    if (strcmp(how, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 7);
    raise(strcmp(how, "segv") == 0 ? SIGSEGV : SIGKILL);
}

static void take_step(const struct step* step, double until, const char* bad_end) {
    vnode_activity(step->activity, step->label);
    jobmeter_begin(step->outer);
    if (step->inner) jobmeter_begin(step->inner);
    sleep_till(until);
    if (bad_end) end_badly(bad_end);
    if (step->inner) jobmeter_end(step->inner);
    jobmeter_end(step->outer);
}

int main(int argc, char** argv) {
    int rank = 0, ranks = 1, step_count = 0;
    long rounds = 1, children = 0;
    double unevenness = 0;
    const char* bad_end = NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int option = 0; (option = getopt(argc, argv, "r:u:x:s:")) > 0;) {
        if (option == 'r') rounds = strtol(optarg, NULL, 10);
        if (option == 'u') unevenness = strtod(optarg, NULL);
        if (option == 'x' && rank == ranks - 1) bad_end = optarg;
        if (option == 's') children = strtol(optarg, NULL, 10);
    }
    MPI_Comm family = MPI_COMM_NULL;
    MPI_Comm_get_parent(&family);
    if (children)
        MPI_Comm_spawn(argv[0], argv + optind, (int)children, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &family,
                       MPI_ERRCODES_IGNORE);
    struct step steps[MOST_STEPS];
    while (optind < argc && step_count < MOST_STEPS) steps[step_count++] = parse_step(argv[optind++]);

    MPI_Barrier(MPI_COMM_WORLD);
    double round_start = clock_seconds() + 0.1;
    MPI_Bcast(&round_start, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    vnode_activity("idle", NULL);
    sleep_till(round_start);
    unsigned short own_random[3] = {1, 2, (unsigned short)(7919 * rank)};
    for (long round = 0; round < rounds; ++round) {
        double until = round_start;
        for (int index = 0; index < step_count; ++index) {
            until += steps[index].seconds * (1 + unevenness * (2 * erand48(own_random) - 1));
            round_start += steps[index].seconds * (1 + unevenness);
            take_step(&steps[index], until, round == rounds - 1 && index == step_count - 1 ? bad_end : NULL);
        }
        const struct step waiting = {"wait", "wait", NULL, "spin", 0};
        if (unevenness > 0) take_step(&waiting, round_start, NULL);
    }
    vnode_activity("idle", NULL);
    sleep_till(round_start + 0.05); /* MPICH can hang if one rank finalises while another is still in a call */
    if (family != MPI_COMM_NULL) MPI_Comm_disconnect(&family);
    MPI_Finalize();
    return 0;
}
