// Throws an exception from MPI's error handler, through the failed call.
#include <mpi.h>

#include <cstdio>

static void throw_code(MPI_Comm*, int* code, ...) { throw int{*code}; }

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(throw_code, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    try {
        MPI_Send(&argc, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    } catch (int) {
        std::puts("caught");
    }
    return MPI_Finalize();
}
