/* Work of a known number of instructions. It prints, as JSON, how long its regions took by the kernel's clock. */
#include <jobmeter.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { million = 1000000, pairs = 300000 };

/* Two instructions a round. */
#define COUNT_DOWN(rounds) __asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(rounds) : : "cc")

/* They are weak, so that the compiler keeps each under its own name. */
__attribute__((noinline, weak)) void long_loop(long rounds) { COUNT_DOWN(rounds); }
__attribute__((noinline, weak)) void short_loop(long rounds) { COUNT_DOWN(rounds); }

static double seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void* work_on_thread(void* unused) {
    jobmeter_begin("worker");
    short_loop(10L * million);
    jobmeter_end("worker");
    return unused;
}

static void use_a_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, work_on_thread, NULL);
    pthread_join(thread, NULL);
}

static void loop_long(void) { long_loop(150L * million); }
static void loop_briefly(void) { short_loop(50L * million); }
static void rest(void) { usleep(200000); }

static void mark_often(void) {
    for (int pair = 0; pair < pairs; ++pair) {
        jobmeter_begin("empty");
        jobmeter_end("empty");
    }
}

static void read_clock_often(void) {
    struct timespec time;
    for (int call = 0; call < pairs; ++call) clock_gettime(CLOCK_MONOTONIC, &time);
}

static void time_region(const char* before, const char* name, void (*work)(void)) {
    const double began = seconds();
    jobmeter_begin(name);
    work();
    jobmeter_end(name);
    printf("%s\"%s\": %.9f", before, name, seconds() - began);
}

/* With an argument, it also calls the kernel's clock as often as the markers. */
int main(int argc, char** argv) {
    (void)argv;
    time_region("{", "long", loop_long);
    time_region(", ", "short", loop_briefly);
    time_region(", ", "rest", rest);
    time_region(", ", "threads", use_a_thread);
    time_region(", ", "often", mark_often);
    if (argc > 1) time_region(", ", "clock", read_clock_often);
    puts("}");
    return 0;
}
