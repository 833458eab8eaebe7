/* Calls MPI from a second thread while the first is inside a call. */
#include <mpi.h>
#include <pthread.h>

enum { barriers = 1000 };

static void* work_then_send(void* word) {
    for (int round = 0; round < barriers; ++round) MPI_Barrier(MPI_COMM_SELF);
    MPI_Send(word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    return NULL;
}

int main(int argc, char** argv) {
    int level = 0, got = 0;
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    pthread_create(&thread, NULL, work_then_send, &level);
    MPI_Recv(&got, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    pthread_join(thread, NULL);
    return MPI_Finalize();
}
