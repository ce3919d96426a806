#include "analysis/sections/gpu_time.h"

#include "analysis/labels.h"
#include "base/clock.h"

#include <inttypes.h>
#include <stdlib.h>

/* Dependent launches and a graph's branches overlap by design, but not with this many in a row. */
#define DOUBTFUL_COVER 32

static int by_process_and_device(const void *left, const void *right)
{
	const struct gt_gpu *a = left, *b = right;

	return a->process != b->process ? gt_compare(a->process, b->process)
					: gt_compare(a->device, b->device);
}

static bool list_gpus(struct gt_gpu_time *time, const struct gt_work_queue *queue)
{
	struct gt_map seen = {0};
	bool listed = true;

	for (size_t i = 0; listed && i < queue->lanes.count; i++) {
		const struct gt_lane *lane = &queue->lanes.items[i];

		if (!lane->kept || gt_map_find(&seen, lane->process, (uint32_t)lane->device))
			continue;
		struct gt_gpu *gpu = gt_array_push(&time->gpus);

		listed = gpu && gt_map_put(&seen, lane->process, (uint32_t)lane->device);
		if (listed)
			*gpu = (struct gt_gpu){.process = lane->process, .device = lane->device};
	}
	gt_map_finish(&seen);
	return listed;
}

int gt_gpu_time_init(struct gt_gpu_time *time, const struct gt_source *source,
		     const struct gt_work_queue *queue, struct gt_time_range span,
		     struct gt_error *err)
{
	*time = (struct gt_gpu_time){.source = source, .span = span, .is_cut = gt_is_cut(source)};
	time->lanes = calloc(queue->lanes.count + 1, sizeof(*time->lanes));
	if (!time->lanes || !list_gpus(time, queue))
		return gt_fail_memory(err);
	struct gt_gpu *gpus = time->gpus.items;

	if (!gpus)
		return 0;
	qsort(gpus, time->gpus.count, sizeof(*gpus), by_process_and_device);
	for (size_t i = 0; i < queue->lanes.count; i++) {
		struct gt_gpu wanted = {.process = queue->lanes.items[i].process,
					.device = queue->lanes.items[i].device};
		const struct gt_gpu *gpu = bsearch(&wanted, gpus, time->gpus.count, sizeof(*gpus),
						   by_process_and_device);

		time->lanes[i] = (struct gt_lane_state){gpu ? (uint32_t)(gpu - gpus) : UINT32_MAX,
							.until = -GT_TIME_LIMIT};
	}
	for (size_t i = 0; i < time->gpus.count; i++) {
		const struct gt_process *process =
			&source->catalog->processes.items[gpus[i].process];

		gpus[i].pid = process->pid;
		gpus[i].rank = process->rank < 0 ? GT_UNKNOWN : process->rank;
		gpus[i].latency.min_ns = gpus[i].queued.min_ns = INT64_MAX;
		gpus[i].busy_until = -GT_TIME_LIMIT;
		gpus[i].first_unrecorded = INT64_MAX;
	}
	gt_gpu_time_name(time);
	return 0;
}

void gt_gpu_time_name(struct gt_gpu_time *time)
{
	struct gt_gpu *gpus = time->gpus.items;

	for (size_t i = 0; i < time->gpus.count; i++)
		gpus[i].name = gt_gpu_label(time->source->catalog, gpus[i].process,
					    (int32_t)gpus[i].device,
					    gpus[0].process != gpus[time->gpus.count - 1].process);
}

/* Nothing starts between the cursor and `to`, so each activity runs from the cursor on. */
static inline void account_up_to(struct gt_gpu_time *time, struct gt_gpu *gpu, int64_t to)
{
	int64_t claimed = gpu->cursor;

	for (int activity = 0; activity < GT_ACTIVITIES; activity++) {
		int64_t end = GT_MIN(gpu->until[activity], to);

		if (end <= gpu->cursor)
			continue;
		gpu->hidden_ns[activity] += GT_MIN(end, claimed) - gpu->cursor;
		if (end <= claimed)
			continue;
		gpu->activity_ns[activity] += end - claimed;
		if (GT_UNLIKELY(time->listener))
			time->listener(time->listener_context, (size_t)(gpu - time->gpus.items),
				       activity, claimed, end);
		claimed = end;
	}
	gpu->cursor = to;
}

/* Accounts for the time from the GPU's last work until `to`. Kernels that were launched before
 * `next` and have no record would have run then. */
static inline void add_gap(struct gt_gpu_time *time, struct gt_gpu *gpu, int64_t to,
			   const struct gt_work *next)
{
	struct gt_idle_gap gap = {gpu->busy_until, to, &gpu->last, next};

	if (to <= gap.from)
		return;
	if (GT_UNLIKELY(gpu->first_unrecorded < (next ? GT_MIN(next->launch, to) : to))) {
		gap.to = GT_MAX(gap.from, gpu->first_unrecorded);
		gpu->unknown_ns += to - gap.to;
	}
	gt_idle_gap_explain(&gap, &time->history, gpu->idle_by_cause);
	gpu->busy_until = to;
}

static inline void pass_unrecorded(struct gt_gpu *gpu, const struct gt_work *work)
{
	if (GT_UNLIKELY(gpu->first_unrecorded < work->launch))
		gpu->first_unrecorded =
			work->launch < gpu->last_unrecorded ? work->launch : INT64_MAX;
}

/* A cut counts from the start of what it selects, or from when the GPU had finished the work that
 * it leaves out. Work that had to queue behind that starts the count itself. */
static void follow_cut(struct gt_gpu_time *time, struct gt_gpu *gpu, const struct gt_work *work)
{
	struct gt_time_range stretch = gt_cut_stretch(time->source, gpu->process, work->launch);

	stretch.from = GT_MAX(stretch.from, time->span.from);
	stretch.to = GT_MIN(stretch.to, time->span.to);
	if (gpu->started && stretch.from == gpu->stretch.from)
		return;
	if (gpu->started)
		add_gap(time, gpu, GT_MIN(gpu->stretch.to, work->start), NULL);
	gpu->stretch = stretch;
	gpu->busy_until = GT_MAX(gpu->busy_until, work->launch < gpu->busy_until
							  ? work->start
							  : GT_MIN(stretch.from, work->start));
}

static inline void add_delay(struct gt_delays *delays, int64_t delay)
{
	delays->count++;
	gt_accumulate(&delays->total_ns, delay);
	delays->min_ns = GT_MIN(delays->min_ns, delay);
	delays->max_ns = GT_MAX(delays->max_ns, delay);
}

static inline void time_launch(struct gt_gpu *gpu, const struct gt_work *kernel, bool found_idle)
{
	int64_t delay = GT_MAX(kernel->start - kernel->launch, 0);

	gpu->early += kernel->start < kernel->launch;
	add_delay(&gpu->queued, delay);
	if (found_idle)
		add_delay(&gpu->latency, delay);
}

void gt_gpu_time_add(struct gt_gpu_time *time, const struct gt_work *work,
		     enum gt_activity activity)
{
	struct gt_lane_state *lane = &time->lanes[work->lane];
	struct gt_gpu *gpu = &time->gpus.items[lane->gpu];

	if (work->kind == GT_EVENT_KERNEL && work->launch_state == GT_LAUNCH_KNOWN)
		time_launch(gpu, work, work->launch >= gpu->busy_until);
	if (GT_UNLIKELY(time->is_cut))
		follow_cut(time, gpu, work);
	if (GT_UNLIKELY(!gpu->started)) {
		gpu->started = true;
		gpu->cursor = work->start;
		if (!time->is_cut)
			gpu->busy_until = work->start;
		for (int i = 0; i < GT_ACTIVITIES; i++)
			gpu->until[i] = work->start;
	}
	account_up_to(time, gpu, work->start);
	add_gap(time, gpu, work->start, work);
	pass_unrecorded(gpu, work);
	if (GT_UNLIKELY(work->start < lane->until)) {
		gpu->stream_overlaps++;
		gt_accumulate(&gpu->stream_overlap_ns,
			      GT_MIN(lane->until, work->end) - work->start);
	}
	lane->covered = work->end < lane->until ? lane->covered + 1 : 0;
	gpu->most_covered = GT_MAX(gpu->most_covered, lane->covered);
	lane->until = GT_MAX(lane->until, work->end);
	gpu->until[activity] = GT_MAX(gpu->until[activity], work->end);
	if (work->end >= gpu->busy_until) {
		gpu->busy_until = work->end;
		gpu->last = *work;
	}
}

void gt_gpu_time_add_left_out(struct gt_gpu_time *time, const struct gt_work *work)
{
	if (!time->gpus.count || time->lanes[work->lane].gpu == UINT32_MAX)
		return;
	struct gt_gpu *gpu = &time->gpus.items[time->lanes[work->lane].gpu];

	if (gpu->started)
		add_gap(time, gpu, GT_MIN(gpu->stretch.to, work->start),
			work->launch_state == GT_LAUNCH_KNOWN ? work : NULL);
	gpu->busy_until = GT_MAX(gpu->busy_until, work->end);
}

void gt_gpu_time_add_call(struct gt_gpu_time *time, const struct gt_work *call)
{
	struct gt_gpu *gpus = time->gpus.items;

	if (call->host_call != GT_HOST_LAUNCHES_UNRECORDED) {
		gt_call_history_add(&time->history, call);
		return;
	}
	/* Nothing says which of the process's GPUs it was for. */
	for (size_t i = time->first_of_process;
	     i < time->gpus.count && gpus[i].process == call->process; i++) {
		gpus[i].first_unrecorded = GT_MIN(gpus[i].first_unrecorded, call->start);
		gpus[i].last_unrecorded = call->start;
	}
}

void gt_gpu_time_end_process(struct gt_gpu_time *time, uint32_t process)
{
	for (; time->first_of_process < time->gpus.count; time->first_of_process++) {
		struct gt_gpu *gpu = &time->gpus.items[time->first_of_process];

		if (gpu->process != process)
			break;
		if (time->is_cut)
			add_gap(time, gpu, gpu->stretch.to, NULL);
	}
	time->history.count = 0;
}

static void close_delays(struct gt_delays *delays)
{
	delays->mean_ns = gt_mean(delays->total_ns, delays->count);
	if (!delays->count)
		delays->min_ns = delays->max_ns = GT_UNKNOWN;
}

/* A gap in a sample may be a window without timing, so only their sum can be known. Timing may also
 * have been on long before the first work: of each second between that and the last, a duty
 * covers only its share. */
static void close_sample(struct gt_gpu *gpu, int64_t timed_ns, uint32_t duty_percent)
{
	double duty = duty_percent / 100.0;

	for (int cause = 0; cause < GT_IDLE_CAUSES; cause++)
		gpu->idle_by_cause[cause] = GT_UNKNOWN;
	gpu->unknown_ns = GT_UNKNOWN;
	if (timed_ns <= 0) {
		gpu->span_ns = gpu->idle_ns = GT_UNKNOWN;
		gpu->busy_share = NAN;
		return;
	}
	if (duty_percent && duty_percent < 100)
		timed_ns =
			GT_MIN(timed_ns,
			       (int64_t)(duty * ((double)gpu->span_ns + (1 - duty) * GT_NS_PER_S)));
	gpu->span_ns = GT_MAX(GT_MIN(gpu->span_ns, timed_ns), gpu->busy_ns);
	gpu->idle_ns = gpu->idle_by_cause[GT_IDLE_UNKNOWN] = gpu->span_ns - gpu->busy_ns;
	gpu->busy_share = gt_share(gpu->busy_ns, gpu->span_ns);
}

static void raise_doubts(struct gt_catalog *catalog, const struct gt_gpu *gpu)
{
	const char *name = gt_catalog_text(catalog, gpu->name).bytes;

	if (gpu->most_covered >= DOUBTFUL_COVER)
		gt_catalog_warn(catalog,
				"%s: a kernel or copy runs over %" PRId64
				" later ones on its stream, so its length may be wrong; totals "
				"count the overlap twice, busy time once",
				name, gpu->most_covered);
	if (gpu->early)
		gt_catalog_warn(
			catalog,
			"%s: its clock is off: %" PRId64
			" of its kernels started before their launch, which counts as no delay",
			name, gpu->early);
}

void gt_gpu_time_close(struct gt_gpu_time *time)
{
	for (size_t i = 0; i < time->gpus.count; i++) {
		struct gt_gpu *gpu = &time->gpus.items[i];
		struct gt_catalog *catalog = time->source->catalog;
		const struct gt_process *process = &catalog->processes.items[gpu->process];

		account_up_to(time, gpu, gpu->busy_until);
		for (int activity = 0; activity < GT_ACTIVITIES; activity++)
			gpu->busy_ns += gpu->activity_ns[activity];
		for (int cause = 0; cause < GT_IDLE_CAUSES; cause++)
			gpu->idle_ns += gpu->idle_by_cause[cause];
		gpu->span_ns = gpu->busy_ns + gpu->idle_ns + gpu->unknown_ns;
		gpu->busy_share = gt_share(gpu->busy_ns, gpu->busy_ns + gpu->idle_ns);
		if ((process->duty_percent && process->duty_percent < 100) || process->gpu_timed_ns)
			close_sample(gpu, time->is_cut ? 0 : process->gpu_timed_ns,
				     process->duty_percent);
		gpu->overlap_share = gt_share(gpu->hidden_ns[GT_ACTIVITY_COMMUNICATION],
					      gpu->hidden_ns[GT_ACTIVITY_COMMUNICATION] +
						      gpu->activity_ns[GT_ACTIVITY_COMMUNICATION]);
		close_delays(&gpu->latency);
		close_delays(&gpu->queued);
		raise_doubts(catalog, gpu);
	}
}

void gt_gpu_time_finish(struct gt_gpu_time *time)
{
	free(time->gpus.items);
	free(time->lanes);
	*time = (struct gt_gpu_time){0};
}
