/* What Open MPI's and MPICH's binary interfaces fix, for code that loads either at run time. */
#ifndef GT_BASE_MPI_ABI_H
#define GT_BASE_MPI_ABI_H

#define GT_OPEN_MPI_WORLD "ompi_mpi_comm_world"
#define GT_OPEN_MPI_BYTE "ompi_mpi_byte"
#define GT_MPICH_WORLD 0x44000000
#define GT_MPICH_BYTE 0x4c00010d
/* The same in every family. */
#define GT_MPI_UNDEFINED (-32766)
/* Room for any family's MPI_Status, in ints. */
#define GT_MPI_STATUS_INTS 8

#endif
