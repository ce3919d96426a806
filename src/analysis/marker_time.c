/* Each thread keeps a running sum of the GPU time that it launched. A marker's share is that sum
 * at its end less the sum at its start, so no stack of open markers is needed. */
#include "analysis/marker_time.h"

#include <stdlib.h>

#define REMEMBERED_LAUNCHERS 4

enum moment_kind {
	MARKER_BEGINS,
	MARKER_ENDS,
	WORK_IS_LAUNCHED
};

struct moment {
	uint64_t value; /* A marker's row, or the work's duration. */
	uint32_t thread;
	uint32_t kind;
};

struct thread {
	uint64_t launched_ns;
	uint64_t open_markers;
};

struct sweep {
	GT_ARRAY(struct thread) threads;
	uint32_t launchers[REMEMBERED_LAUNCHERS]; /* Who launched inside markers, latest first. */
};

static int add_moment(struct gt_marker_time *time, uint32_t process, int64_t when,
		      struct moment moment, struct gt_error *err)
{
	return gt_sort_later(&time->by_time, (struct gt_sort_key){process, when}, &moment,
			     sizeof(moment), err);
}

int gt_marker_time_add_marker(struct gt_marker_time *time, const struct gt_event *marker,
			      uint32_t thread, size_t row, struct gt_error *err)
{
	if (add_moment(time, marker->process, marker->start,
		       (struct moment){row, thread, MARKER_BEGINS}, err) < 0)
		return -1;
	return add_moment(time, marker->process, gt_event_end(marker),
			  (struct moment){row, thread, MARKER_ENDS}, err);
}

int gt_marker_time_add_work(struct gt_marker_time *time, const struct gt_work *work,
			    struct gt_error *err)
{
	struct moment launch = {(uint64_t)(work->end - work->start), work->thread,
				WORK_IS_LAUNCHED};

	if (!time->by_time || work->launch_state != GT_LAUNCH_KNOWN)
		return 0;
	time->any_work = true;
	return add_moment(time, work->process, work->launch, launch, err);
}

/* A thread with no marker of its own, such as the one that runs PyTorch's backward pass, works
 * for the thread that last launched inside a marker and is still in one. */
static uint32_t thread_to_credit(struct sweep *sweep, uint32_t thread)
{
	uint32_t *launchers = sweep->launchers;
	size_t place = 0;

	if (!sweep->threads.items[thread].open_markers) {
		for (; place < REMEMBERED_LAUNCHERS; place++)
			if (sweep->threads.items[launchers[place]].open_markers)
				return launchers[place];
		return thread;
	}
	while (place + 1 < REMEMBERED_LAUNCHERS && launchers[place] != thread)
		place++;
	for (; place; place--)
		launchers[place] = launchers[place - 1];
	return launchers[0] = thread;
}

static void apply(struct sweep *sweep, struct thread *thread, const struct moment *moment,
		  struct gt_totals *markers)
{
	if (moment->kind == WORK_IS_LAUNCHED) {
		sweep->threads.items[thread_to_credit(sweep, moment->thread)].launched_ns +=
			moment->value;
		return;
	}
	int64_t *gpu_ns = &markers->rows.items[moment->value].gpu_ns;
	uint64_t sign = moment->kind == MARKER_BEGINS ? UINT64_MAX : 1;

	*gpu_ns = (int64_t)((uint64_t)*gpu_ns + sign * thread->launched_ns);
	thread->open_markers -= sign;
}

int gt_marker_time_close(struct gt_marker_time *time, struct gt_totals *markers,
			 struct gt_error *err)
{
	struct sweep sweep = {0};
	struct gt_sorted record;
	int status;

	if (!time->any_work) {
		for (size_t i = 0; i < markers->rows.count; i++)
			markers->rows.items[i].gpu_ns = GT_UNKNOWN;
		return 0;
	}
	while ((status = gt_sorter_next(time->by_time, &record, err)) > 0) {
		const struct moment *moment = record.bytes;
		struct thread *thread = gt_array_reach(&sweep.threads, moment->thread);

		if (!thread) {
			status = gt_fail_memory(err);
			break;
		}
		apply(&sweep, thread, moment, markers);
	}
	free(sweep.threads.items);
	return status;
}

void gt_marker_time_finish(struct gt_marker_time *time)
{
	gt_sorter_destroy(time->by_time);
	*time = (struct gt_marker_time){0};
}
