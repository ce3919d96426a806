#include "analysis/sections/thread_time.h"

#include "analysis/amount.h"
#include "analysis/labels.h"
#include "base/order.h"

#include <stdlib.h>

struct stretch {
	int64_t end;
	int32_t cpu;
	int32_t was_preempted;
};

int gt_thread_time_add(struct gt_thread_time *time, const struct gt_catalog *catalog,
		       const struct gt_event *stretch, struct gt_error *err)
{
	uint64_t *position =
		gt_map_put(&time->position_by_thread, stretch->process, (uint64_t)stretch->thread);
	/* The kernel's letter for a thread that could have gone on running. */
	struct stretch stored = {gt_event_end(stretch), stretch->device,
				 gt_catalog_text(catalog, stretch->category).bytes[0] == 'R'};

	if (position && !*position && gt_array_push(&time->rows)) {
		*position = time->rows.count;
		time->rows.items[*position - 1] =
			(struct gt_thread_row){.name = stretch->name,
					       .process = stretch->process,
					       .thread = stretch->thread};
	}
	if (!position || !*position)
		return gt_fail_memory(err);
	return gt_sort_later(&time->by_thread,
			     (struct gt_sort_key){(int64_t)*position - 1, stretch->start}, &stored,
			     sizeof(stored), err);
}

int gt_thread_time_sweep(struct gt_thread_time *time, struct gt_error *err)
{
	const struct gt_thread_row *previous_row = NULL;
	struct stretch previous = {0};
	struct gt_sorted record;
	int status = 0;

	while (time->by_thread && (status = gt_sorter_next(time->by_thread, &record, err)) > 0) {
		struct gt_thread_row *row = &time->rows.items[record.key.major];
		const struct stretch *stretch = record.bytes;

		gt_accumulate(&row->running_ns, stretch->end - record.key.minor);
		if (row == previous_row) {
			gt_accumulate(previous.was_preempted ? &row->preempted_ns
							     : &row->sleeping_ns,
				      GT_MAX(record.key.minor - previous.end, 0));
			row->preemptions += previous.was_preempted;
			row->sleeps += !previous.was_preempted;
			row->migrations += previous.cpu != stretch->cpu;
		}
		previous_row = row;
		previous = *stretch;
	}
	gt_sorter_destroy(time->by_thread);
	time->by_thread = NULL;
	return status;
}

static int busiest_first(const void *left, const void *right)
{
	const struct gt_thread_row *a = left, *b = right;

	if (a->running_ns != b->running_ns)
		return gt_compare(b->running_ns, a->running_ns);
	return a->process != b->process ? gt_compare(a->process, b->process)
					: gt_compare(a->thread, b->thread);
}

void gt_thread_time_close(struct gt_thread_time *time, struct gt_catalog *catalog)
{
	for (size_t i = 0; i < time->rows.count; i++) {
		struct gt_thread_row *row = &time->rows.items[i];
		gt_name name = gt_catalog_track_name(
			catalog,
			(struct gt_track){GT_TRACK_THREAD, row->process, .id = row->thread});

		row->name = name ? name : row->name;
		row->owner = gt_process_label(catalog, row->process);
		row->pid = catalog->processes.items[row->process].pid;
	}
	gt_array_sort(&time->rows, busiest_first);
}

void gt_thread_time_finish(struct gt_thread_time *time)
{
	free(time->rows.items);
	gt_sorter_destroy(time->by_thread);
	gt_map_finish(&time->position_by_thread);
	*time = (struct gt_thread_time){0};
}
