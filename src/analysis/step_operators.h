/* Steps of a run on the CPU, from the sequence of operators that repeats. */
#ifndef GT_ANALYSIS_STEP_OPERATORS_H
#define GT_ANALYSIS_STEP_OPERATORS_H

#include "analysis/work.h"

struct gt_steps;

struct gt_step_operators {
	struct gt_work_queue queue;	/* Each is taken as a kernel, and its thread as a stream. */
	struct gt_map first_by_process; /* When its operators begin, above INT64_MIN. */
	gt_name category;
};

void gt_step_operators_init(struct gt_step_operators *operators, struct gt_catalog *catalog);
/* Takes any GT_EVENT_FUNCTION. */
int gt_step_operators_add(struct gt_step_operators *operators, const struct gt_event *event,
			  struct gt_error *err);
int gt_steps_from_operators(struct gt_steps *steps, struct gt_error *err);
/* Leaves it taking nothing. */
void gt_step_operators_finish(struct gt_step_operators *operators);

#endif
