/* Prints how it was started and what it inherited. It calls MPI if it is linked with one. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

__attribute__((weak)) int MPI_Init(int*, char***);

int main(int argc, char** argv) {
    char name[16], line[64];
    prctl(PR_GET_NAME, name);
    printf("name %s, path %s, input %s\n", name, (const char*)getauxval(AT_EXECFN), fgets(line, sizeof line, stdin));
    for (int at = 0; at < argc; ++at) printf("argument '%s'\n", argv[at]);
    printf("preload %s\n", getenv("LD_PRELOAD"));
    return MPI_Init ? MPI_Init(&argc, &argv) : 3;
}
