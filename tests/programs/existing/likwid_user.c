/* A program with LIKWID's markers, which prints what they return. */
#include <likwid.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void* triad(void* unused) {
    LIKWID_MARKER_THREADINIT;
    for (int round = 0; round < 2; ++round) {
        LIKWID_MARKER_START("triad");
        usleep(20000);
        LIKWID_MARKER_STOP("triad");
    }
    return unused;
}

#ifdef LIKWID_PERFMON
static void print_tally(const char* label, const char* tag) {
    int event_count = 1, calls = -1;
    double event = 0, seconds = -1;
    LIKWID_MARKER_GET(tag, &event_count, &event, &seconds, &calls);
    printf("%s %d %d %f\n", label, event_count, calls, seconds);
}

static void print_answers(void) {
    print_tally("get", "triad");
    printf("register %d\n", LIKWID_MARKER_REGISTER("unused"));
    printf("stop_without_start %d\n", LIKWID_MARKER_STOP("never started"));
    printf("start %d\n", LIKWID_MARKER_START("first"));
    printf("start_again %d\n", LIKWID_MARKER_START("first"));
    printf("reset_running %d\n", LIKWID_MARKER_RESET("first"));
    LIKWID_MARKER_START("second");
    printf("stop_overlapping %d\n", LIKWID_MARKER_STOP("first"));
    LIKWID_MARKER_STOP("second");
    printf("reset %d\n", LIKWID_MARKER_RESET("triad"));
    print_tally("get_after_reset", "triad");
    LIKWID_MARKER_GET("triad", NULL, NULL, NULL, NULL);
    const int cpu = likwid_getProcessorId();
    printf("pin %d\n", likwid_pinThread(cpu) && likwid_getProcessorId() == cpu);
}
#endif

int main(void) {
    pthread_t thread;
    LIKWID_MARKER_INIT;
    pthread_create(&thread, NULL, triad, NULL);
    triad(NULL);
    pthread_join(thread, NULL);
    LIKWID_MARKER_SWITCH;
#ifdef LIKWID_PERFMON
    print_answers();
#endif
    LIKWID_MARKER_CLOSE;
}
