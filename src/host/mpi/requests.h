/* Persistent sends, whose messages leave at MPI_Start and not at the call that describes them. */
#ifndef GT_HOST_MPI_REQUESTS_H
#define GT_HOST_MPI_REQUESTS_H

#include "host/mpi/facts.h"

gt_mpi_study_fn gt_mpi_study_preparing, gt_mpi_study_starting, gt_mpi_study_starting_all,
	gt_mpi_study_discarding;

/* In a forked child. */
void gt_mpi_requests_forget(void);

#endif
