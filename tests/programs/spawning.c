/* usage: spawning [HOST | here]
 * Spawns a copy of itself, which ends at once. Without an argument it only could. */
#include <mpi.h>
#include <string.h>

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm family = MPI_COMM_NULL;
    MPI_Comm_get_parent(&family);
    if (argc > 1) {
        MPI_Info place = MPI_INFO_NULL;
        MPI_Info_create(&place);
        if (strcmp(argv[1], "here") != 0) MPI_Info_set(place, "host", argv[1]);
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, place, 0, MPI_COMM_WORLD, &family, MPI_ERRCODES_IGNORE);
        MPI_Info_free(&place);
    }
    if (family != MPI_COMM_NULL) MPI_Comm_disconnect(&family);
    return MPI_Finalize();
}
