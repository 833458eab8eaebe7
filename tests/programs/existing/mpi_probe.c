/* Prints which MPI functions it finds, by weak symbols and by dlsym, as codes do for which MPI is optional. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

__attribute__((weak)) int MPI_Init(int*, char***);
__attribute__((weak)) int MPI_Finalize(void);
__attribute__((weak)) int MPI_Send_c(void); /* from MPI 4 */

int main(int argc, char** argv) {
    if (MPI_Init) MPI_Init(&argc, &argv);
    printf("weak %d %d, dlsym %d %d\n", MPI_Init != NULL, MPI_Send_c != NULL, dlsym(RTLD_DEFAULT, "MPI_Init") != NULL,
           dlsym(RTLD_DEFAULT, "PMPI_Send_c") != NULL);
    return MPI_Finalize ? MPI_Finalize() : 0;
}
