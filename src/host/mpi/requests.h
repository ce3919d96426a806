/* Persistent sends, whose messages leave at MPI_Start and not at the call that describes them. */
#ifndef GT_HOST_MPI_REQUESTS_H
#define GT_HOST_MPI_REQUESTS_H

#include "host/mpi/facts.h"

gt_mpi_handler_fn gt_mpi_on_send_init, gt_mpi_on_start, gt_mpi_on_start_all, gt_mpi_on_request_free;

/* In a forked child. */
void gt_mpi_requests_forget(void);

#endif
