! The same calls through each of MPI's three Fortran bindings.
program mpi_bindings
#if defined(WITH_mpi_f08)
  use mpi_f08
  implicit none
  type(MPI_Request) :: request
  type(MPI_Status) :: status
#else
#if defined(WITH_mpi)
  use mpi
  implicit none
#else
  implicit none
  include "mpif.h"
#endif
  integer :: request, status(MPI_STATUS_SIZE)
#endif
  integer :: rank, got, round, error

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Sendrecv(rank, 1, MPI_INTEGER, 1 - rank, 7, got, 1, MPI_INTEGER, 1 - rank, 7, MPI_COMM_WORLD, status, error)
  if (got /= 1 - rank) error stop "wrong message"
  do round = 1, 3
    call MPI_Allreduce(rank, got, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    if (got /= 1) error stop "wrong sum"
  end do
  call MPI_Ibarrier(MPI_COMM_WORLD, request, error)
  call MPI_Wait(request, status, error)
  call MPI_Finalize(error)
end program
