/* What MPI launchers, Slurm and torchrun tell a process about the job that it belongs to. */
#ifndef GT_BASE_JOB_H
#define GT_BASE_JOB_H

#include "base/buffer.h"

/* -1 outside a job. */
int gt_job_rank(void);
/* How many ranks it has; 0 when that is unknown. */
int gt_job_size(void);
/* Whether the launcher started this very program, and not a script that ran it. */
bool gt_job_started_this(void);
/* Appends a line's worth of text that the ranks of one run share and no other job does. */
void gt_job_identity(struct gt_buffer *out);

#endif
