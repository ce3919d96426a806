/* Each thread keeps a running sum of the GPU time that it launched. A marker's share is that sum
 * at its end less the sum at its start, so no stack of open markers is needed. */
#include "analysis/marker_time.h"

#include "base/order.h"

#include <stdlib.h>

#define EDGE_LIMIT (1 << 20)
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

static int add_edge(struct gt_marker_time *time, uint32_t process, int64_t when,
		    struct moment moment, struct gt_error *err)
{
	if (time->edges.count < EDGE_LIMIT) {
		struct gt_sort_key *edge = gt_array_push(&time->edges);

		if (!edge)
			return gt_fail_memory(err);
		*edge = (struct gt_sort_key){process, when};
	}
	return add_moment(time, process, when, moment, err);
}

int gt_marker_time_add_marker(struct gt_marker_time *time, const struct gt_event *marker,
			      uint32_t thread, size_t row, struct gt_error *err)
{
	if (add_edge(time, marker->process, marker->start,
		     (struct moment){row, thread, MARKER_BEGINS}, err) < 0)
		return -1;
	return add_edge(time, marker->process, gt_event_end(marker),
			(struct moment){row, thread, MARKER_ENDS}, err);
}

static int compare_edges(const void *left, const void *right)
{
	const struct gt_sort_key *a = left, *b = right;

	return a->major != b->major ? gt_compare(a->major, b->major)
				    : gt_compare(a->minor, b->minor);
}

static void begin_batch(struct gt_marker_time *time, const struct gt_work *work)
{
	const struct gt_sort_key *edges = time->edges.items, launch = {work->process, work->launch};
	size_t low = 0, count = time->edges.count;

	time->batch = (struct gt_launch_batch){
		.process = work->process, .thread = work->thread, .launch = work->launch};
	if (count == EDGE_LIMIT)
		return;
	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (compare_edges(&edges[middle], &launch) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	time->batch.from =
		low && edges[low - 1].major == launch.major ? edges[low - 1].minor : INT64_MIN;
	time->batch.to =
		low < count && edges[low].major == launch.major ? edges[low].minor : INT64_MAX;
}

static int end_batch(struct gt_marker_time *time, struct gt_error *err)
{
	const struct gt_launch_batch *batch = &time->batch;
	struct moment launch = {(uint64_t)batch->duration, batch->thread, WORK_IS_LAUNCHED};

	return batch->thread ? add_moment(time, batch->process, batch->launch, launch, err) : 0;
}

int gt_marker_time_add_work(struct gt_marker_time *time, const struct gt_work *work,
			    struct gt_error *err)
{
	struct gt_launch_batch *batch = &time->batch;

	if (!time->by_time || work->launch_state != GT_LAUNCH_KNOWN)
		return 0;
	if (!batch->thread && time->edges.count < EDGE_LIMIT)
		gt_array_sort(&time->edges, compare_edges);
	if (work->thread != batch->thread || work->launch < batch->from ||
	    work->launch >= batch->to) {
		if (end_batch(time, err) < 0)
			return -1;
		begin_batch(time, work);
	}
	gt_accumulate(&batch->duration, work->end - work->start);
	return 0;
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

	if (!time->batch.thread) {
		for (size_t i = 0; i < markers->rows.count; i++)
			markers->rows.items[i].gpu_ns = GT_UNKNOWN;
		return 0;
	}
	if (end_batch(time, err) < 0)
		return -1;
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
	free(time->edges.items);
	*time = (struct gt_marker_time){0};
}
