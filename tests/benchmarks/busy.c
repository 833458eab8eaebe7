/* An MPI program that computes in REGIONS regions of about 100 us each, and prints the slowest rank's seconds.
 * Without an argument it is an MPI hello. */
#include <jobmeter.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    const long regions = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    const double began = MPI_Wtime();
    static volatile double kept = 1;
    for (long region = 0; region < regions; ++region) {
        const char* name = region % 2 ? "odd" : "even";
        jobmeter_begin(name);
        double value = kept;
        for (int step = 0; step < 50000; ++step) value = value * 0.999 + 0.001;
        kept = value;
        jobmeter_end(name);
    }
    double own = MPI_Wtime() - began, longest = 0;
    MPI_Reduce(&own, &longest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%.6f\n", longest);
    return MPI_Finalize();
}
