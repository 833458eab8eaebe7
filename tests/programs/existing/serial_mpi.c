/* A plug-in with its own stand-in for MPI, as the serial builds of some solvers have. */
#include <stdio.h>

int MPI_Init(int* argc, char*** argv) { return argc && argv && puts("serial stand-in") < 0; }

int main(int argc, char** argv) { return MPI_Init(&argc, &argv) == 0 ? 0 : 3; }
