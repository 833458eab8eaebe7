/* Calls the markers as its arguments say:
 *
 *   +NAME, -NAME   begin, end                   null      both with a null pointer
 *   MILLISECONDS   sleep                        =ACTIVITY tell a virtual node, labelled with the last name begun
 *   [N ... ]       on N threads at once, the calling one among them; {N ... } on N new ones
 *   ( ... )        in a forked child            <N ... >  N times
 *   burn           50 ms of CPU time            reuse     point every descriptor from 3 up at stdin
 *   scribble       write over the shared tables exit      _exit(0)
 *   crash          die by SIGSEGV, without a core file
 *   vBYTES         set the SVE vector length */
#include <jobmeter.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "vnode.h"

struct words {
    char **first, **end;
};

static void* obey(void* words);

static char** closing(char** word) {
    for (int depth = 0;; ++word) {
        depth += strchr("[{(<", **word) != NULL;
        depth -= strchr("]})>", **word) != NULL;
        if (depth == 0) return word;
    }
}

static void on_threads(struct words* inner, long new_threads, int own_too) {
    pthread_t* threads = calloc(new_threads + 1, sizeof *threads);
    for (long index = 0; index < new_threads; ++index) pthread_create(&threads[index], NULL, obey, inner);
    if (own_too) obey(inner);
    for (long index = 0; index < new_threads; ++index) pthread_join(threads[index], NULL);
    free(threads);
}

static void obey_block(const char* opening, struct words* inner) {
    const long count = strtol(opening + 1, NULL, 10);
    if (*opening == '[') on_threads(inner, count - 1, 1);
    if (*opening == '{') on_threads(inner, count, 0);
    for (long round = 0; *opening == '<' && round < count; ++round) obey(inner);
    if (*opening != '(') return;
    if (fork() == 0) {
        obey(inner);
        exit(0);
    }
    int status = 0;
    if (wait(&status) < 0 || status != 0) exit(1);
}

static void scribble(void) {
    FILE* maps = fopen("/proc/self/maps", "r");
    for (char line[512]; fgets(line, sizeof line, maps);) {
        if (strstr(line, "memfd:jobmeter")) memset((void*)strtoul(line, NULL, 16), 0xa5, 4096);
    }
    fclose(maps);
}

static void* obey(void* words) {
    const struct words* all = words;
    const char* last_name = NULL;
    for (char** word = all->first; word < all->end; ++word) {
        const char* text = *word;
        if (*text == '+') jobmeter_begin(last_name = text + 1);
        if (*text == '-') jobmeter_end(text + 1);
        if (*text == '=') vnode_activity(text + 1, strcmp(text, "=idle") != 0 ? last_name : NULL);
        if (*text >= '0' && *text <= '9') usleep(1000 * strtoul(text, NULL, 10));
        if (*text == 'v' && prctl(PR_SVE_SET_VL, strtoul(text + 1, NULL, 10), 0, 0, 0) < 0) exit(1);
        if (strcmp(text, "null") == 0) jobmeter_begin(NULL), jobmeter_end(NULL);
        if (strcmp(text, "scribble") == 0) scribble();
        if (strcmp(text, "exit") == 0) _exit(0);
        if (strcmp(text, "crash") == 0) setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), raise(SIGSEGV);
        for (int fd = 3; strcmp(text, "reuse") == 0 && fd < 512; ++fd) dup2(STDIN_FILENO, fd);
        for (const clock_t began = clock(); strcmp(text, "burn") == 0 && clock() - began < CLOCKS_PER_SEC / 20;)
            continue;
        if (strchr("[{(<", *text)) {
            struct words inner = {word + 1, closing(word)};
            obey_block(text, &inner);
            word = inner.end;
        }
    }
    return NULL;
}

int main(int argc, char** argv) {
    struct words all = {argv + 1, argv + argc};
    obey(&all);
    return 0;
}
