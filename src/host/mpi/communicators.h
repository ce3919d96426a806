/* Communicators, named alike on all their ranks without a message being sent. */
#ifndef GT_HOST_MPI_COMMUNICATORS_H
#define GT_HOST_MPI_COMMUNICATORS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The tape's enumeration of their numbers. */
#define GT_MPI_COMMUNICATORS "MPI_Comm"

struct gt_mpi_communicator {
	_Atomic uint64_t handle;
	int64_t number;
	int rank;
	bool is_inter;
	int peer_count;
	int *peers; /* The rank in MPI_COMM_WORLD of each that can be addressed. */
	struct gt_mpi_communicator *next_spare;
};

/* For a handle that a call has just accepted, or has just made. NULL when it cannot be described.
 */
const struct gt_mpi_communicator *gt_mpi_communicator(uint64_t handle);
const struct gt_mpi_communicator *gt_mpi_communicator_made(uint64_t handle);
/* Before the handle is freed, since it may then be given out again. Returns its number, or 0. */
int64_t gt_mpi_communicator_drop(uint64_t handle);

void gt_mpi_communicators_forget(void);

#endif
