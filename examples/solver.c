/* Solves the Fisher-KPP equation, du/dt = D (u_xx + u_yy) + r u (1 - u), on a periodic square: a population that
 * spreads as a front. Each rank has a strip of rows, and each time step has three parts of different natures:
 *
 *   halo      exchanges the strips' edges             waits for MPI
 *   diffuse   a five-point stencil over a large grid  is limited by memory
 *   react     Runge-Kutta steps in each cell          is limited by the core
 *
 * Usage: solver [STEPS [CELLS-PER-SIDE]] */
#include <jobmeter.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const double diffusion = 0.2; /* D dt / dx^2: stable below 0.25 */
static const double growth = 0.1;    /* r dt */
enum { DIFFUSIONS_PER_STEP = 4, REACTIONS_PER_STEP = 2, BLOCK = 8 };

struct strip {
    long rows, columns, first_row;
    int above, below; /* ranks */
    double *u, *next; /* each with a halo row at both ends */
};

static double* row(const struct strip* strip, double* grid, long index) { return grid + (index + 1) * strip->columns; }

static struct strip seed_strip(long side, int rank, int ranks) {
    const long first = side * rank / ranks, rows = side * (rank + 1) / ranks - first;
    struct strip strip = {rows, side, first, (rank + ranks - 1) % ranks, (rank + 1) % ranks, NULL, NULL};
    strip.u = calloc((rows + 2) * side, sizeof(double));
    strip.next = calloc((rows + 2) * side, sizeof(double));
    if (!strip.u || !strip.next) {
        fprintf(stderr, "solver: out of memory; choose fewer cells\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    for (long y = 0; y < rows; ++y) {
        for (long x = 0; x < side; ++x) {
            const double from_centre = hypot((x + 0.5) / side - 0.5, (first + y + 0.5) / side - 0.5);
            row(&strip, strip.u, y)[x] = from_centre < 0.1 ? 0.5 : 1e-9;
        }
    }
    return strip;
}

static void exchange_halos(struct strip* strip) {
    const int count = (int)strip->columns;
    MPI_Sendrecv(row(strip, strip->u, 0), count, MPI_DOUBLE, strip->above, 0, row(strip, strip->u, strip->rows), count,
                 MPI_DOUBLE, strip->below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(row(strip, strip->u, strip->rows - 1), count, MPI_DOUBLE, strip->below, 1, row(strip, strip->u, -1),
                 count, MPI_DOUBLE, strip->above, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void diffuse(struct strip* strip) {
    const long last = strip->columns - 1;
    for (long y = 0; y < strip->rows; ++y) {
        const double *up = row(strip, strip->u, y - 1), *u = row(strip, strip->u, y),
                     *down = row(strip, strip->u, y + 1);
        double* restrict next = row(strip, strip->next, y);
        next[0] = u[0] + diffusion * (up[0] + down[0] + u[last] + u[1] - 4 * u[0]);
        for (long x = 1; x < last; ++x) next[x] = u[x] + diffusion * (up[x] + down[x] + u[x - 1] + u[x + 1] - 4 * u[x]);
        next[last] = u[last] + diffusion * (up[last] + down[last] + u[last - 1] + u[0] - 4 * u[last]);
    }
    double* const old = strip->u;
    strip->u = strip->next;
    strip->next = old;
}

static double logistic(double u) { return growth / REACTIONS_PER_STEP * u * (1 - u); }

/* A block of cells at a time, so that the core has independent work. */
static void react(struct strip* strip) {
    double* const end = row(strip, strip->u, strip->rows);
    for (double* u = row(strip, strip->u, 0); u < end; u += BLOCK) {
        for (int step = 0; step < REACTIONS_PER_STEP; ++step) {
            for (int cell = 0; cell < BLOCK; ++cell) {
                const double k1 = logistic(u[cell]), k2 = logistic(u[cell] + k1 / 2);
                const double k3 = logistic(u[cell] + k2 / 2), k4 = logistic(u[cell] + k3);
                u[cell] += (k1 + 2 * k2 + 2 * k3 + k4) / 6;
            }
        }
    }
}

static double mean_population(struct strip* strip) {
    double own = 0, all = 0;
    for (long cell = 0; cell < strip->rows * strip->columns; ++cell) own += row(strip, strip->u, 0)[cell];
    MPI_Allreduce(&own, &all, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return all / (double)(strip->columns * strip->columns);
}

int main(int argc, char** argv) {
    int rank = 0, ranks = 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 6, side = argc > 2 ? strtol(argv[2], NULL, 10) : 6144;
    if (steps < 1 || side < ranks || side > 1000000 || side % BLOCK != 0) {
        if (rank == 0) fprintf(stderr, "usage: solver [STEPS [CELLS-PER-SIDE, a multiple of %d]]\n", BLOCK);
        MPI_Finalize();
        return 2;
    }

    jobmeter_begin("setup");
    struct strip strip = seed_strip(side, rank, ranks);
    const double before = mean_population(&strip);
    jobmeter_end("setup");

    jobmeter_begin("solve");
    for (long step = 0; step < steps; ++step) {
        for (int part = 0; part < DIFFUSIONS_PER_STEP; ++part) {
            jobmeter_begin("halo");
            exchange_halos(&strip);
            jobmeter_end("halo");
            jobmeter_begin("diffuse");
            diffuse(&strip);
            jobmeter_end("diffuse");
        }
        jobmeter_begin("react");
        react(&strip);
        jobmeter_end("react");
    }
    jobmeter_end("solve");

    const double after = mean_population(&strip);
    if (rank == 0) printf("mean population after %ld steps: %.6f (from %.6f)\n", steps, after, before);
    free(strip.u);
    free(strip.next);
    MPI_Finalize();
    return 0;
}
