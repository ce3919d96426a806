! Rank 0 sends rank 1 three integers through the mpi module, and two through mpi_f08.
subroutine modern(rank)
  use mpi_f08
  integer :: rank, numbers(4) = 0
  if (rank == 0) call MPI_Send(numbers, 2, MPI_INTEGER, 1, 0, MPI_COMM_WORLD)
  if (rank == 1) call MPI_Recv(numbers, 4, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
end subroutine

program pair
  use mpi
  integer :: rank, error, numbers(4) = 0
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 0) call MPI_Send(numbers, 3, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, error)
  if (rank == 1) call MPI_Recv(numbers, 4, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  call modern(rank)
  call MPI_Finalize(error)
end program
