#include "replay/culprit_step.h"

#include "analysis/steps.h"

static bool is_same_site(const struct gt_culprit *culprit, const struct gt_op_walk *walk,
			 const struct gt_op *op)
{
	return op->code == GT_OP_LAUNCH &&
	       !strcmp(gt_walk_kernel(walk, op)->op.kernel.name, culprit->name) &&
	       !strcmp(op->launch.python_stack, culprit->launch.launch.python_stack);
}

/* A sequence of kernels shows how long a step is, but may begin anywhere in the program's own. So
 * this counts how often the culprit's line has run before, and how often it runs in `period`. After
 * a snapshot it counts only from `*late_start`. */
static int64_t count_by_site(const struct gt_culprit *culprit, struct gt_tape_process *process,
			     const struct gt_step *period, int64_t *late_start)
{
	struct gt_op_walk walk = {.process = process};
	int64_t earlier = 0, in_period = 0;
	bool has_snapshot = false;
	struct gt_error ignored;
	struct gt_op op;

	while (gt_walk_next(&walk, &op, &ignored) > 0 &&
	       (walk.launch < culprit->position.launch || op.time < period->to)) {
		has_snapshot |= walk.in_snapshot;
		if (!is_same_site(culprit, &walk, &op))
			continue;
		if (has_snapshot && !*late_start)
			*late_start = op.time;
		earlier += walk.launch < culprit->position.launch;
		in_period += op.time >= period->from && op.time < period->to;
	}
	gt_walk_finish(&walk);
	return in_period ? earlier / in_period : GT_UNKNOWN;
}

int64_t gt_culprit_step(const struct gt_culprit *culprit, const struct gt_recording *recording,
			struct gt_buffer *method)
{
	static const struct gt_selection everything = {.to = INT64_MAX};
	struct gt_work_queue queue = {.catalog = recording->catalog};
	const struct gt_step *step = NULL;
	int64_t number = GT_UNKNOWN;
	struct gt_error ignored;
	struct gt_steps steps;

	gt_steps_init(&steps, queue.catalog, &everything);
	steps.hides_guess = steps.doubts_optimizer = true;
	if (gt_steps_locate(&steps, recording->source, &queue, false, &ignored) == 0)
		step = gt_steps_latest(&steps, recording->index, culprit->launch.time);
	if (step && culprit->launch.time < step->to)
		number = step->index;
	if (steps.method == GT_STEPS_BY_KERNELS && *culprit->launch.launch.python_stack) {
		const struct gt_step *period =
			step ? step - (step->index > 0)
			     : gt_steps_latest(&steps, recording->index, INT64_MAX);
		int64_t late_start = 0;
		int64_t counted =
			period ? count_by_site(culprit, recording->process, period, &late_start)
			       : GT_UNKNOWN;
		const struct gt_step *first =
			late_start ? gt_steps_latest(&steps, recording->index, late_start) : NULL;

		if (counted != GT_UNKNOWN)
			number = counted + (first ? first->index : 0);
	}
	gt_buffer_printf(method, "%s by %s%s",
			 steps.method == GT_STEPS_BY_KERNELS ? "guessed" : "counted from 0",
			 gt_steps_origin(&steps),
			 gt_catalog_text(queue.catalog, steps.marker).bytes);
	gt_steps_finish(&steps);
	gt_work_queue_finish(&queue);
	return number;
}
