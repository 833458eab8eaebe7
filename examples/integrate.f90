! Integrates 4 / (1 + x^2) from 0 to 1, which gives pi.
!
!   mpifort $(pkg-config --variable=fortran_source jobmeter) integrate.f90 $(pkg-config --libs jobmeter)
!   jobmeter run -- mpirun -np 2 ./a.out
program integrate
  use jobmeter
  use mpi_f08
  implicit none
  integer, parameter :: steps = 20000000
  integer :: rank, ranks, step
  double precision :: part, pi

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)

  call jobmeter_begin("integrate")
  part = 0
  do step = rank, steps - 1, ranks
    part = part + 4 / (1 + ((step + 0.5d0) / steps)**2)
  end do
  call jobmeter_begin("combine")
  call MPI_Allreduce(part / steps, pi, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
  call jobmeter_end("combine")
  call jobmeter_end("integrate")

  if (rank == 0) print "(f8.6)", pi
  call MPI_Finalize()
end program
