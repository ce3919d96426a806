#include "analysis/step_operators.h"

#include "analysis/step_sequence.h"
#include "base/order.h"
#include "stream/operator.h"

void gt_step_operators_init(struct gt_step_operators *operators, struct gt_catalog *catalog)
{
	*operators = (struct gt_step_operators){
		.queue = {.catalog = catalog},
		.category = gt_catalog_name(catalog, GT_CATEGORY_OPERATOR)};
}

/* PyTorch's profiler writes all its operators before any kernel, so only tapes are tried. */
int gt_step_operators_add(struct gt_step_operators *operators, const struct gt_event *event,
			  struct gt_error *err)
{
	if (!operators->category || event->category != operators->category ||
	    !operators->queue.catalog->processes.items[event->process].boot_id)
		return 0;
	uint64_t *first = gt_map_put(&operators->first_by_process, event->process, 0);
	uint64_t start = gt_above_least(event->start);

	if (!first)
		return gt_fail_memory(err);
	*first = *first ? GT_MIN(*first, start) : start;
	return gt_work_add_work(&operators->queue,
				&(struct gt_event){event->start, .kind = GT_EVENT_KERNEL,
						   .process = event->process, .name = event->name,
						   .stream = event->thread},
				err);
}

/* A loader's workers repeat too. They begin after the process of their rank that they serve. */
static bool leave_out_workers(struct gt_step_operators *operators)
{
	const struct gt_process *processes = operators->queue.catalog->processes.items;
	struct gt_map first_by_rank = {0};
	bool failed = false;

	for (size_t i = 0; !failed && i < 2 * operators->queue.lanes.count; i++) {
		struct gt_gpu_stream *lane =
			&operators->queue.lanes.items[i % operators->queue.lanes.count];
		const struct gt_process *process = &processes[lane->process];
		uint64_t own = gt_map_get(&operators->first_by_process, lane->process, 0);
		uint64_t *first =
			gt_map_put(&first_by_rank, process->file, (uint64_t)process->rank);

		failed = !first;
		if (first && *first && *first < own)
			lane->kernels = 0;
		else if (first)
			*first = own;
	}
	gt_map_finish(&first_by_rank);
	return !failed;
}

int gt_steps_from_operators(struct gt_steps *steps, struct gt_error *err)
{
	struct gt_work_queue *queue = &steps->operators.queue;

	steps->of_operators = true;
	return leave_out_workers(&steps->operators)
		       ? gt_steps_from_sequence(steps, queue, queue->catalog, err)
		       : gt_fail_memory(err);
}

void gt_step_operators_finish(struct gt_step_operators *operators)
{
	gt_work_queue_finish(&operators->queue);
	gt_map_finish(&operators->first_by_process);
	*operators = (struct gt_step_operators){0};
}
