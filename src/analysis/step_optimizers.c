/* A step is a round in which no optimiser steps twice, and ends with the last of them. So it holds
 * both halves of a GAN, and all the optimisers that the hooks of a backward pass step. */
#include "analysis/step_optimizers.h"

#include "analysis/steps.h"
#include "base/order.h"
#include "stream/operator.h"

struct optimizer_marker {
	int64_t end;
	gt_name name;
	uint32_t flags;
};

int gt_step_optimizers_add(struct gt_step_optimizers *optimizers, const struct gt_event *marker,
			   struct gt_error *err)
{
	struct optimizer_marker stored = {gt_event_end(marker), marker->name, marker->flags};
	uint64_t *last = gt_map_put(&optimizers->last_starts, marker->process, marker->name);

	if (!last)
		return gt_fail_memory(err);
	optimizers->repeats += *last > 0;
	*last = GT_MAX(*last, gt_above_least(marker->start));
	if (!optimizers->by_start || marker->start > optimizers->last_start)
		optimizers->last_start = marker->start;
	return gt_sort_within(GT_SMALL_SORT_BUDGET, &optimizers->by_start,
			      (struct gt_sort_key){marker->process, marker->start},
			      GT_RECORD(stored), err);
}

int gt_steps_from_optimizers(struct gt_steps *steps, struct gt_error *err)
{
	struct gt_step_optimizers *optimizers = &steps->markers.optimizers;
	struct gt_map rounds = {0}; /* The latest of each optimiser, from 1. */
	struct gt_step step = {0};
	struct gt_sorted record;
	uint64_t round = 0;
	bool has_retired = false, are_several = false;
	int status;

	if (!optimizers->repeats)
		return 0;
	while ((status = gt_sorter_next(optimizers->by_start, &record, err)) > 0) {
		const struct optimizer_marker *marker = record.bytes;
		uint32_t process = (uint32_t)record.key.major;
		bool follows = round && step.process == process;

		/* One optimiser may wrap another. */
		if (follows && marker->end <= step.to)
			continue;
		uint64_t *latest = gt_map_put(&rounds, process, marker->name);

		if (!latest) {
			status = gt_fail_memory(err);
			break;
		}
		/* A new one may take over, as L-BFGS does from Adam. */
		if (!follows || *latest == round || (!*latest && has_retired)) {
			if (round++ && (status = gt_steps_add(steps, &step, err)) < 0)
				break;
			step.from =
				follows ? step.to : GT_MIN(steps->trace_start, record.key.minor);
		}
		has_retired = *latest &&
			      gt_above_least(record.key.minor) ==
				      gt_map_get(&optimizers->last_starts, process, marker->name);
		*latest = round;
		are_several |= step.name && step.name != marker->name;
		step = (struct gt_step){.from = step.from,
					.to = GT_MAX(marker->end, step.from + 1),
					.process = process,
					.name = marker->name,
					.unfinished = marker->flags & GT_EVENT_UNFINISHED};
	}
	gt_map_finish(&rounds);
	steps->method = GT_STEPS_BY_MARKERS;
	steps->guessed = steps->of_optimizers = true;
	steps->marker = are_several
				? gt_catalog_name(steps->markers.catalog, GT_OPTIMIZER_STEPS "*")
				: step.name;
	return status < 0 ? -1 : gt_steps_add(steps, &step, err);
}

void gt_step_optimizers_finish(struct gt_step_optimizers *optimizers)
{
	gt_sorter_destroy(optimizers->by_start);
	gt_map_finish(&optimizers->last_starts);
	*optimizers = (struct gt_step_optimizers){0};
}
