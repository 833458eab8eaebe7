/* Prints its environment as the C library has it and as the kernel shows it, and looks at what follows it. */
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <unistd.h>

int MPI_Init(int*, char***);

int main(void) {
    char** entry = environ;
    for (; *entry; ++entry) printf("environ %s\n", *entry);

    char* text = NULL;
    size_t size = 0;
    FILE* file = fopen("/proc/self/environ", "r");
    while (file && getdelim(&text, &size, '\0', file) > 1) printf("file %s\n", text);

    for (const ElfW(auxv_t)* item = (const void*)(entry + 1); item->a_type != AT_NULL; ++item) {
        if (item->a_type == AT_RANDOM && item->a_un.a_val == getauxval(AT_RANDOM)) puts("auxiliary vector found");
    }
    return MPI_Init(NULL, NULL);
}
