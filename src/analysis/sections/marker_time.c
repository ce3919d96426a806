/* The GPU time of each marker: the work that was launched while it was open.
 *
 * Each thread keeps a running sum of the GPU time that it launched. A marker's share is that sum
 * at its end less the sum at its start, so no stack of open markers is needed.
 *
 * A thread with no marker open works for the thread that last launched inside a marker and is still
 * in one. A helper, such as PyTorch's backward thread, does so inside markers that it opened
 * meanwhile too. Threads that work independently must not be taken for helpers, so a helper either
 * runs autograd or launches a good part of its work in that first way. A first sweep finds out
 * which. A helper may have helpers: the main thread runs autograd too, for tensors on the CPU. */
#include "analysis/sections/totals.h"
#include "analysis/team.h"

#include <stdlib.h>

#define EDGE_LIMIT (1 << 20)
#define REMEMBERED_LAUNCHERS 4
#define LEAST_LENT_SHARE 0.1

struct marker_thread {
	uint64_t credited_ns; /* The running sum. */
	uint64_t open_markers;
	int64_t marked_since;
	uint64_t launched_ns;
	uint64_t lent_ns; /* Launched outside its own markers, and inside another thread's. */
	bool runs_autograd;
	bool is_helper;
};

struct gt_marker_time {
	struct gt_sorter *by_time;
	/* While they are few: where markers begin and end. Launches between two neighbours are
	 * added up before sorting. */
	GT_ARRAY(struct gt_sort_key) edges;
	bool has_many_edges;
	struct launch_batch {
		uint32_t process;
		uint32_t thread; /* 0 while there is no batch. */
		int64_t launch;
		int64_t from;
		int64_t to;
		int64_t duration;
	} batch;
	GT_ARRAY(struct marker_thread) threads;
	GT_ARRAY(uint8_t) autograd_by_name; /* Plus 1. */
	int64_t ranks_with_work; /* Of a team, or else 1, if any work has a known launch. */
};

enum moment_kind {
	MARKER_BEGINS,
	MARKER_ENDS,
	WORK_IS_LAUNCHED
};

struct marker_moment {
	uint64_t value; /* A marker's name, or the work's duration. */
	uint32_t thread;
	uint32_t kind;
};

struct marker_sweep {
	struct marker_thread *threads;
	uint32_t launchers[REMEMBERED_LAUNCHERS]; /* Who launched inside markers, latest first. */
	uint32_t last_to_mark;
};

static int add_moment(struct gt_marker_time *time, uint32_t process, int64_t when,
		      struct marker_moment moment, struct gt_error *err)
{
	const struct marker_thread *thread = gt_array_reach(&time->threads, moment.thread);

	if (!thread)
		return gt_fail_memory(err);
	return gt_sort_within(GT_SMALL_SORT_BUDGET, &time->by_time,
			      (struct gt_sort_key){process, when}, GT_RECORD(moment), err);
}

static int add_edge(struct gt_marker_time *time, uint32_t process, int64_t when,
		    struct marker_moment moment, struct gt_error *err)
{
	if (time->edges.count == EDGE_LIMIT) {
		free(time->edges.items);
		time->edges = (__typeof__(time->edges)){0};
		time->has_many_edges = true;
	} else if (!time->has_many_edges) {
		struct gt_sort_key *edge = gt_array_push(&time->edges);

		if (!edge)
			return gt_fail_memory(err);
		*edge = (struct gt_sort_key){process, when};
	}
	return add_moment(time, process, when, moment, err);
}

static int add_marker(struct gt_report *report, const struct gt_event *marker, uint32_t thread)
{
	struct marker_moment moment = {marker->name, thread, MARKER_BEGINS};

	if (add_edge(report->marker_time, marker->process, marker->start, moment, report->err) < 0)
		return -1;
	moment.kind = MARKER_ENDS;
	return add_edge(report->marker_time, marker->process, gt_event_end(marker), moment,
			report->err);
}

static int add_event(struct gt_report *report, const struct gt_event *event)
{
	bool is_range = event->kind == GT_EVENT_MARKER && event->duration &&
			!(event->flags & GT_EVENT_ON_DEVICE);
	uint8_t *known = gt_array_reach(&report->marker_time->autograd_by_name, event->name);

	if (!known)
		return gt_fail_memory(report->err);
	if (GT_UNLIKELY(!*known))
		*known = 1 + gt_starts_with(gt_catalog_text(report->catalog, event->name).bytes,
					    "autograd::engine");
	bool is_autograd = *known > 1;

	if (!is_range && !is_autograd)
		return 0;
	uint32_t number = gt_work_thread(&report->work, event->process, event->thread);
	struct marker_thread *thread = gt_array_reach(&report->marker_time->threads, number);

	if (!number || !thread)
		return gt_fail_memory(report->err);
	thread->is_helper = thread->runs_autograd |= is_autograd;
	return is_range ? add_marker(report, event, number) : 0;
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

	time->batch = (struct launch_batch){
		.process = work->process, .thread = work->thread, .launch = work->launch};
	if (time->has_many_edges)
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
	const struct launch_batch *batch = &time->batch;
	struct marker_moment launch = {(uint64_t)batch->duration, batch->thread, WORK_IS_LAUNCHED};

	return batch->thread ? add_moment(time, batch->process, batch->launch, launch, err) : 0;
}

static int add_work(struct gt_report *report, const struct gt_work *work)
{
	struct gt_marker_time *time = report->marker_time;
	struct launch_batch *batch = &time->batch;

	if (!time->by_time || work->launch_state != GT_LAUNCH_KNOWN)
		return 0;
	if (!batch->thread)
		gt_array_sort(&time->edges, compare_edges);
	if (work->thread != batch->thread || work->launch < batch->from ||
	    work->launch >= batch->to) {
		if (end_batch(time, report->err) < 0)
			return -1;
		begin_batch(time, work);
	}
	gt_accumulate(&batch->duration, work->end - work->start);
	return 0;
}

/* The other thread that this one works for now, or 0. */
static uint32_t find_client(const struct marker_sweep *sweep, uint32_t thread)
{
	const struct marker_thread *threads = sweep->threads;

	for (size_t place = 0; place < REMEMBERED_LAUNCHERS; place++)
		if (sweep->launchers[place] != thread &&
		    threads[sweep->launchers[place]].open_markers)
			return sweep->launchers[place];
	return threads[thread].runs_autograd && sweep->last_to_mark != thread ? sweep->last_to_mark
									      : 0;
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

static void apply_launch(struct marker_sweep *sweep, const struct marker_moment *launch)
{
	struct marker_thread *thread = &sweep->threads[launch->thread];

	thread->credited_ns += launch->value;
	thread->launched_ns += launch->value;
	uint32_t client =
		!thread->open_markers || thread->is_helper ? find_client(sweep, launch->thread) : 0;

	if (thread->open_markers && (!sweep->threads[client].open_markers ||
				     thread->marked_since < sweep->threads[client].marked_since)) {
		remember_launcher(sweep->launchers, launch->thread);
		return;
	}
	sweep->threads[client].credited_ns += launch->value;
	thread->lent_ns += client ? launch->value : 0;
}

static int sweep_moments(struct gt_report *report)
{
	struct gt_totals *markers = &report->kind_totals->of[GT_EVENT_MARKER];
	struct gt_marker_time *time = report->marker_time;
	struct gt_error *err = report->err;
	struct marker_sweep sweep = {.threads = time->threads.items};
	struct gt_sorted record;
	int status;

	gt_totals_set_gpu_times(markers, 0);
	gt_sorter_rewind(time->by_time);
	while ((status = gt_sorter_next(time->by_time, &record, err)) > 0) {
		const struct marker_moment *moment = record.bytes;
		struct marker_thread *thread = &sweep.threads[moment->thread];

		if (moment->kind == WORK_IS_LAUNCHED) {
			apply_launch(&sweep, moment);
			continue;
		}
		int64_t *gpu_ns =
			gt_totals_gpu_time(markers, report->catalog, (gt_name)moment->value);
		uint64_t sign = moment->kind == MARKER_BEGINS ? UINT64_MAX : 1;

		if (!gpu_ns)
			return gt_fail_memory(err);
		*gpu_ns = (int64_t)((uint64_t)*gpu_ns + sign * thread->credited_ns);
		if (!thread->open_markers)
			thread->marked_since = record.key.minor;
		thread->open_markers -= sign;
		if (thread->open_markers &&
		    (!thread->is_helper || !sweep.threads[sweep.last_to_mark].open_markers))
			sweep.last_to_mark = moment->thread;
	}
	return status;
}

/* Only PyTorch's own profiler records autograd's operators, but most record a thread's name. */
static void find_autograd_threads(struct gt_report *report)
{
	const struct gt_catalog *catalog = report->catalog;
	struct gt_marker_time *time = report->marker_time;

	for (size_t i = 0; i < catalog->tracks.count; i++) {
		const struct gt_track *track = &catalog->tracks.items[i];
		uint64_t number = gt_map_get(&report->work.thread_by_key, track->process,
					     (uint64_t)track->id);

		if (track->kind == GT_TRACK_THREAD && number && number < time->threads.count &&
		    strstr(gt_catalog_text(catalog, track->name).bytes, "pt_autograd"))
			time->threads.items[number].is_helper =
				time->threads.items[number].runs_autograd = true;
	}
}

static int end_work(struct gt_report *report)
{
	struct gt_marker_time *time = report->marker_time;
	struct gt_error *err = report->err;
	bool found_helper = false;
	bool any_work = time->batch.thread;

	if (any_work && end_batch(time, err) < 0)
		return -1;
	find_autograd_threads(report);
	if (any_work && sweep_moments(report) < 0)
		return -1;
	for (size_t i = 0; i < time->threads.count; i++) {
		struct marker_thread *thread = &time->threads.items[i];

		if (!thread->is_helper && thread->lent_ns < thread->launched_ns &&
		    (double)thread->lent_ns > LEAST_LENT_SHARE * (double)thread->launched_ns)
			found_helper = thread->is_helper = true;
	}
	int status = found_helper ? sweep_moments(report) : 0;

	gt_sorter_destroy(time->by_time);
	free(time->edges.items);
	free(time->autograd_by_name.items);
	*time = (struct gt_marker_time){.threads = time->threads, .ranks_with_work = any_work};
	return status;
}

/* The times themselves travel in the totals. */
static void exchange(struct gt_report *report, struct gt_team_part *part)
{
	gt_part_sum(part, &report->marker_time->ranks_with_work);
}

static int write_tables(struct gt_report *report)
{
	if (!report->marker_time->ranks_with_work)
		gt_totals_set_gpu_times(&report->kind_totals->of[GT_EVENT_MARKER], GT_UNKNOWN);
	return 0;
}

static void finish(struct gt_report *report)
{
	gt_sorter_destroy(report->marker_time->by_time);
	free(report->marker_time->edges.items);
	free(report->marker_time->autograd_by_name.items);
	free(report->marker_time->threads.items);
}

const struct gt_analysis gt_marker_time_analysis = {
	.purposes = GT_FOR_REPORT,
	.state_size = sizeof(struct gt_marker_time),
	.kinds = GT_KIND_BIT(GT_EVENT_MARKER) | GT_KIND_BIT(GT_EVENT_FUNCTION),
	.work = GT_WORK_ALL,
	.add_event = add_event,
	.add_work = add_work,
	.end_work = end_work,
	.exchange = exchange,
	.write = write_tables,
	.finish = finish,
};
