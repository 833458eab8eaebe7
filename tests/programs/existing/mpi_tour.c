/* An MPI program without markers, for two ranks. It uses each family of calls, and checks what they give. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static void expect(int holds, const char* what) {
    if (holds) return;
    fprintf(stderr, "wrong: %s\n", what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void point_to_point(int rank) {
    int got = -1, done = 0;
    MPI_Status status;
    MPI_Sendrecv(&rank, 1, MPI_INT, 1 - rank, 7, &got, 1, MPI_INT, 1 - rank, 7, MPI_COMM_WORLD, &status);
    expect(got == 1 - rank && status.MPI_TAG == 7, "twelve arguments");
    MPI_Request request;
    MPI_Irecv(&got, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request);
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, &status);
    MPI_Test(&request, &done, &status);
    expect(done, "a finished request");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int error_class = 0;
    MPI_Error_class(MPI_Ssend(&rank, 1, MPI_INT, 99, 0, MPI_COMM_WORLD), &error_class);
    expect(error_class == MPI_ERR_RANK, "an error code");
}

static void collectives(int rank) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) usleep(200000);
    for (int round = 0, sum = 0; round < 3; ++round) {
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        expect(sum == 1, "a sum");
    }
}

static void one_sided(int rank) {
    int *own = NULL, step = 5, before = 0;
    MPI_Win window;
    MPI_Request request;
    /* MPICH 4.0 misplaces windows whose size is not a multiple of 16. */
    MPI_Win_allocate(16, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &window);
    *own = 10 + rank;
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_lock(MPI_LOCK_SHARED, 1 - rank, 0, window);
    MPI_Rget_accumulate(&step, 1, MPI_INT, &before, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, MPI_SUM, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_unlock(1 - rank, window);
    expect(before == 11 - rank, "thirteen arguments");
    MPI_Win_free(&window);
}

static void file_access(int rank) {
    const MPI_Offset beyond_32_bits = (MPI_Offset)1 << 32;
    MPI_Offset position = 0;
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "tour.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, rank * (MPI_Offset)sizeof rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_seek(file, beyond_32_bits, MPI_SEEK_SET);
    MPI_File_get_position(file, &position);
    expect(position == beyond_32_bits, "a large offset");
    MPI_File_close(&file);
}

int main(int argc, char** argv) {
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    point_to_point(rank);
    collectives(rank);
    one_sided(rank);
    file_access(rank);
    return MPI_Finalize();
}
