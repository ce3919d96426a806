/* Steps from the sequence of kernels that repeats on each process's busiest stream. */
#ifndef GT_ANALYSIS_STEP_SEQUENCE_H
#define GT_ANALYSIS_STEP_SEQUENCE_H

#include "analysis/steps.h"
#include "analysis/work.h"

int gt_steps_from_sequence(struct gt_steps *steps, struct gt_work_queue *queue,
			   struct gt_catalog *catalog, struct gt_error *err);

#endif
