/* A user's own profiling library, which makes an MPI call of its own. */
#include <mpi.h>
#include <stdio.h>

int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op operation, MPI_Comm ranks) {
    puts("the tool saw a call");
    PMPI_Barrier(ranks);
    return PMPI_Allreduce(in, out, count, type, operation, ranks);
}
