/* What MPI launchers, Slurm and torchrun tell a process about the job that it belongs to. */
#ifndef GT_BASE_JOB_H
#define GT_BASE_JOB_H

#include "base/buffer.h"

/* -1 outside a job. */
int gt_job_rank(void);
/* Appends a line's worth of text that the ranks of one run share and no other run does. */
void gt_job_identity(struct gt_buffer *out);

#endif
