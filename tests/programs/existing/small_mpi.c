/* A stand-in for MPI with only a few functions. It says each time that it is started. */
#include <unistd.h>

__attribute__((constructor)) static void start(void) {
    if (write(STDOUT_FILENO, "started\n", 8) < 0) _exit(1);
}

int MPI_Init(int* argc, char*** argv) { return !argc != !argv; }
int MPI_Barrier(int communicator) { return communicator; }
