/* Each thread keeps a running sum of the GPU time that it launched. A marker's share is that sum
 * at its end less the sum at its start, so no stack of open markers is needed.
 *
 * A thread with no marker open works for the thread that last launched inside a marker and is still
 * in one. A helper, such as PyTorch's backward thread, does so inside markers that it
 * opened meanwhile too. Threads
 * that work independently must not be taken for helpers, so a helper either runs autograd or
 * launches a good part of its work in that first way. A first sweep finds out which. */
#include "analysis/sections/marker_time.h"

#include "base/order.h"

#include <stdlib.h>

#define EDGE_LIMIT (1 << 20)
#define REMEMBERED_LAUNCHERS 4
#define LEAST_LENT_SHARE 0.1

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

struct marker_sweep {
	struct gt_marker_thread *threads;
	uint32_t launchers[REMEMBERED_LAUNCHERS]; /* Who launched inside markers, latest first. */
	uint32_t last_to_mark;
};

static int add_moment(struct gt_marker_time *time, uint32_t process, int64_t when,
		      struct moment moment, struct gt_error *err)
{
	const struct gt_marker_thread *thread = gt_array_reach(&time->threads, moment.thread);

	if (!thread)
		return gt_fail_memory(err);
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

int gt_marker_time_note_autograd(struct gt_marker_time *time, uint32_t thread, struct gt_error *err)
{
	struct gt_marker_thread *known = gt_array_reach(&time->threads, thread);

	if (!thread || !known)
		return gt_fail_memory(err);
	known->runs_autograd = known->is_helper = true;
	return 0;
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

/* The other thread that this one works for now, or 0. */
static uint32_t find_client(const struct marker_sweep *sweep, uint32_t thread)
{
	const struct gt_marker_thread *threads = sweep->threads;

	for (size_t place = 0; place < REMEMBERED_LAUNCHERS; place++)
		if (sweep->launchers[place] != thread &&
		    threads[sweep->launchers[place]].open_markers)
			return sweep->launchers[place];
	return threads[thread].runs_autograd ? sweep->last_to_mark : 0;
}

static void remember_launcher(uint32_t launchers[REMEMBERED_LAUNCHERS], uint32_t thread)
{
	size_t place = 0;

	while (place + 1 < REMEMBERED_LAUNCHERS && launchers[place] != thread)
		place++;
	for (; place; place--)
		launchers[place] = launchers[place - 1];
	launchers[0] = thread;
}

static void apply_launch(struct marker_sweep *sweep, const struct moment *launch)
{
	struct gt_marker_thread *thread = &sweep->threads[launch->thread];

	thread->credited_ns += launch->value;
	thread->launched_ns += launch->value;
	if (thread->open_markers && !thread->is_helper) {
		remember_launcher(sweep->launchers, launch->thread);
		return;
	}
	uint32_t client = find_client(sweep, launch->thread);

	if (thread->open_markers && thread->marked_since < sweep->threads[client].marked_since)
		return;
	sweep->threads[client].credited_ns += launch->value;
	thread->lent_ns += client ? launch->value : 0;
}

static int sweep_moments(struct gt_marker_time *time, struct gt_totals *markers,
			 struct gt_error *err)
{
	struct marker_sweep sweep = {.threads = time->threads.items};
	struct gt_sorted record;
	int status;

	for (size_t i = 0; i < markers->rows.count; i++)
		markers->rows.items[i].gpu_ns = 0;
	gt_sorter_rewind(time->by_time);
	while ((status = gt_sorter_next(time->by_time, &record, err)) > 0) {
		const struct moment *moment = record.bytes;
		struct gt_marker_thread *thread = &sweep.threads[moment->thread];

		if (moment->kind == WORK_IS_LAUNCHED) {
			apply_launch(&sweep, moment);
			continue;
		}
		int64_t *gpu_ns = &markers->rows.items[moment->value].gpu_ns;
		uint64_t sign = moment->kind == MARKER_BEGINS ? UINT64_MAX : 1;

		*gpu_ns = (int64_t)((uint64_t)*gpu_ns + sign * thread->credited_ns);
		if (!thread->open_markers)
			thread->marked_since = record.key.minor;
		thread->open_markers -= sign;
		if (thread->open_markers && !thread->is_helper)
			sweep.last_to_mark = moment->thread;
	}
	return status;
}

int gt_marker_time_close(struct gt_marker_time *time, struct gt_totals *markers,
			 struct gt_error *err)
{
	bool found_helper = false;

	if (!time->batch.thread) {
		for (size_t i = 0; i < markers->rows.count; i++)
			markers->rows.items[i].gpu_ns = GT_UNKNOWN;
		return 0;
	}
	if (end_batch(time, err) < 0 || sweep_moments(time, markers, err) < 0)
		return -1;
	for (size_t i = 0; i < time->threads.count; i++) {
		struct gt_marker_thread *thread = &time->threads.items[i];

		if (!thread->is_helper && thread->lent_ns < thread->launched_ns &&
		    (double)thread->lent_ns > LEAST_LENT_SHARE * (double)thread->launched_ns)
			found_helper = thread->is_helper = true;
	}
	return found_helper ? sweep_moments(time, markers, err) : 0;
}

void gt_marker_time_finish(struct gt_marker_time *time)
{
	gt_sorter_destroy(time->by_time);
	free(time->edges.items);
	free(time->threads.items);
	*time = (struct gt_marker_time){0};
}
