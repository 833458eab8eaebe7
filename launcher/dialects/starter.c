/* Turns a process into `jobmeter exec`, if that can run on this node.
 *
 * A launcher that cannot start the wrapper fails the job, and Open MPI 4 even runs nothing and reports success. So the
 * launcher is given the system's dynamic loader, with this library as an auditor and a stand-in that runs the program
 * unmeasured. The loader goes on without an auditor that is missing or does not load. A shell could make the same
 * choice, but it would change the environment of every rank. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "starter.h"

/* With two free places in front. The loader has removed its own options from the copy in memory. */
static char** own_arguments(void) {
    FILE* file = fopen("/proc/self/cmdline", "re");
    char** words = NULL;
    for (size_t count = 2; file; ++count) {
        char** longer = realloc(words, (count + 1) * sizeof *words);
        if (!longer) break;
        words = longer;
        words[count] = NULL;
        size_t size = 0;
        if (getdelim(&words[count], &size, '\0', file) >= 0) continue;
        free(words[count]);
        words[count] = NULL;
        const int is_whole = feof(file);
        fclose(file);
        return is_whole ? words : NULL;
    }
    if (file) fclose(file);
    free(words);
    return NULL;
}

/* A copy, as the stand-in needs the environment as it is. */
static char** environment_with_preload_hidden(void) {
    size_t count = 0;
    while (environ[count]) ++count;
    char** entries = calloc(count + 1, sizeof *entries);
    for (size_t index = 0; entries && index < count; ++index) {
        const int is_preload = strncmp(environ[index], "LD_PRELOAD=", strlen("LD_PRELOAD=")) == 0;
        if (!is_preload || asprintf(&entries[index], JOBMETER_HIDDEN "%s", environ[index]) < 0)
            entries[index] = environ[index];
    }
    return entries ? entries : environ;
}

static int is_first_rank_of_node(void) {
    const char* variables[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"};
    for (size_t index = 0; index < sizeof variables / sizeof *variables; ++index) {
        const char* number = getenv(variables[index]);
        if (number) return strcmp(number, "0") == 0;
    }
    return 1;
}

/* An exec cannot be taken back, and a library that is missing or too old shows only after it. */
static int can_run(char* jobmeter, char** environment, int speaks) {
    struct sigaction usual = {.sa_handler = SIG_DFL}, inherited;
    sigaction(SIGCHLD, &usual, &inherited);
    const pid_t child = fork();
    if (child == 0) {
        const int nothing = open("/dev/null", O_WRONLY);
        dup2(nothing, STDOUT_FILENO);
        if (!speaks) dup2(nothing, STDERR_FILENO);
        execve(jobmeter, (char*[]){jobmeter, "--version", NULL}, environment);
        _exit(1);
    }
    int status = 1;
    if (child > 0) waitpid(child, &status, 0);
    sigaction(SIGCHLD, &inherited, NULL);
    return status == 0;
}

__attribute__((visibility("default"))) unsigned la_version(unsigned version) {
    (void)version;
    Dl_info self;
    char** words = own_arguments();
    if (!words || !dladdr((void*)own_arguments, &self)) return 0;
    char jobmeter[PATH_MAX];
    const int folder_length = (int)(strrchr(self.dli_fname, '/') - self.dli_fname);
    snprintf(jobmeter, sizeof jobmeter, "%.*s/../../bin/jobmeter", folder_length, self.dli_fname);

    char** settings = words + 2;
    while (*settings && strncmp(*settings, "--settings=", strlen("--settings=")) != 0) ++settings;
    char** dashes = settings;
    while (*dashes && strcmp(*dashes, "--") != 0) ++dashes;
    const int speaks = is_first_rank_of_node();
    char** environment = environment_with_preload_hidden();
    if (*dashes && can_run(jobmeter, environment, speaks)) {
        dashes[-1] = *settings;
        dashes[-2] = "exec";
        dashes[-3] = jobmeter;
        execve(jobmeter, dashes - 3, environment);
    }
    if (speaks) {
        dprintf(STDERR_FILENO,
                "jobmeter: %s does not start on this node, so its ranks cannot be measured\n"
                "  remedy: install jobmeter and its libraries at the same path on every node\n",
                jobmeter);
    }
    return 0; /* the loader then drops this library */
}
