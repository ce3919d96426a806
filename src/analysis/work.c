#include "analysis/work.h"

#include <stdlib.h>

enum process_fact {
	HAS_LAUNCH_CALLS = 1 << 0,
	ALREADY_LINKED = 1 << 1, /* Its source did the join, so its calls need not be kept. */
};

/* What the sort key does not hold. */
struct stored_work {
	int64_t duration;
	int64_t launch;
	gt_name name;
	uint32_t lane;
	uint32_t thread;
	uint8_t kind;
	uint8_t direction;
	uint16_t launch_state;
};

struct stored_launch {
	int64_t start;
	int64_t thread;
};

uint32_t gt_work_thread(struct gt_work_queue *queue, uint32_t process, int64_t thread)
{
	if (GT_LIKELY(queue->last_thread.id == thread && queue->last_thread.process == process &&
		      queue->last_thread.number))
		return queue->last_thread.number;
	uint64_t *number = gt_map_put(&queue->thread_by_key, process, (uint64_t)thread);

	if (!number)
		return 0;
	if (!*number)
		*number = queue->thread_by_key.count;
	queue->last_thread.id = thread;
	queue->last_thread.process = process;
	return queue->last_thread.number = (uint32_t)*number;
}

static struct gt_lane *find_lane(struct gt_work_queue *queue, const struct gt_event *work)
{
	if (GT_LIKELY(queue->lanes.count)) {
		struct gt_lane *last = &queue->lanes.items[queue->last_lane];

		if (last->stream == work->stream && last->device == work->device &&
		    last->process == work->process)
			return last;
	}
	uint64_t *position = gt_map_put(&queue->lane_by_key,
					(uint64_t)work->process << 32 | (uint32_t)work->device,
					(uint64_t)work->stream);

	if (position && !*position && gt_array_push(&queue->lanes)) {
		*position = queue->lanes.count;
		queue->lanes.items[*position - 1] =
			(struct gt_lane){work->process, work->device, work->stream, 0};
	}
	if (!position || !*position)
		return NULL;
	queue->last_lane = (uint32_t)*position - 1;
	return &queue->lanes.items[queue->last_lane];
}

static int add_by_start(struct gt_work_queue *queue, uint32_t process, int64_t time,
			const struct stored_work *stored, struct gt_error *err)
{
	return gt_sort_later(&queue->by_start, (struct gt_sort_key){process, time}, stored,
			     sizeof(*stored), err);
}

/* A launch comes just before its work. */
static struct gt_sort_key join_key(const struct gt_event *event)
{
	return (struct gt_sort_key){(int64_t)event->correlation,
				    (int64_t)event->process * 2 + (event->kind != GT_EVENT_CALL)};
}

int gt_work_add(struct gt_work_queue *queue, const struct gt_event *work, struct gt_error *err)
{
	uint8_t *facts = gt_array_reach(&queue->process_facts, work->process);
	struct gt_lane *lane = find_lane(queue, work);
	struct stored_work stored = {
		.duration = work->duration,
		.launch = work->start,
		.name = work->name,
		.lane = queue->last_lane,
		.kind = (uint8_t)work->kind,
		.direction = work->direction,
		.launch_state = GT_LAUNCH_UNLINKED,
	};

	if (!facts || !lane)
		return gt_fail_memory(err);
	lane->kernels += work->kind == GT_EVENT_KERNEL;
	if (work->flags & GT_EVENT_HAS_LAUNCH) {
		*facts |= ALREADY_LINKED | HAS_LAUNCH_CALLS;
		stored.launch = GT_MAX(GT_MIN(work->launch_start, GT_TIME_LIMIT), -GT_TIME_LIMIT);
		stored.launch_state = GT_LAUNCH_KNOWN;
		stored.thread = gt_work_thread(queue, work->process, work->thread);
		if (!stored.thread)
			return gt_fail_memory(err);
	} else if (work->correlation) {
		queue->any_unjoined = true;
		return gt_sort_later(&queue->by_correlation, join_key(work), &stored,
				     sizeof(stored), err);
	}
	return add_by_start(queue, work->process, work->start, &stored, err);
}

int gt_work_add_launch(struct gt_work_queue *queue, const struct gt_event *call,
		       struct gt_error *err)
{
	uint8_t *facts = gt_array_reach(&queue->process_facts, call->process);
	struct stored_launch stored = {call->start, call->thread};

	if (!facts)
		return gt_fail_memory(err);
	if (*facts & ALREADY_LINKED)
		return 0;
	*facts |= HAS_LAUNCH_CALLS;
	return gt_sort_later(&queue->by_correlation, join_key(call), &stored, sizeof(stored), err);
}

int gt_work_add_wait(struct gt_work_queue *queue, const struct gt_event *call, struct gt_error *err)
{
	struct stored_work stored = {.duration = call->duration, .kind = GT_EVENT_CALL};

	return add_by_start(queue, call->process, gt_event_end(call), &stored, err);
}

static int join(struct gt_work_queue *queue, struct gt_error *err)
{
	struct gt_sort_key launch_key = {0, -1};
	struct stored_launch launch = {0};
	struct gt_sorted record;
	int status;

	while ((status = gt_sorter_next(queue->by_correlation, &record, err)) > 0) {
		uint32_t process = (uint32_t)(record.key.minor / 2);
		bool linked = launch_key.major == record.key.major &&
			      launch_key.minor == (int64_t)process * 2;

		if (record.key.minor % 2 == 0) {
			const struct stored_launch *call = record.bytes;

			/* A runtime call and the driver call inside it share a correlation. */
			if (!linked || call->start < launch.start)
				launch = *call;
			launch_key = record.key;
			continue;
		}
		struct stored_work stored = *(const struct stored_work *)record.bytes;
		int64_t start = stored.launch;

		if (linked) {
			stored.launch = launch.start;
			stored.launch_state = GT_LAUNCH_KNOWN;
			stored.thread = gt_work_thread(queue, process, launch.thread);
			if (!stored.thread)
				return gt_fail_memory(err);
		} else if (queue->process_facts.items[process] & HAS_LAUNCH_CALLS) {
			stored.launch_state = GT_LAUNCH_MISSING;
		}
		if (add_by_start(queue, process, start, &stored, err) < 0)
			return -1;
	}
	return status;
}

int gt_work_next(struct gt_work_queue *queue, struct gt_work *work, struct gt_error *err)
{
	struct gt_sorted record;

	if (GT_UNLIKELY(queue->by_correlation)) {
		if (queue->any_unjoined && join(queue, err) < 0)
			return -1;
		gt_sorter_destroy(queue->by_correlation);
		queue->by_correlation = NULL;
	}
	int status = queue->by_start ? gt_sorter_next(queue->by_start, &record, err) : 0;

	if (status <= 0)
		return status;
	const struct stored_work *stored = record.bytes;
	int64_t start = record.key.minor - (stored->kind == GT_EVENT_CALL ? stored->duration : 0);

	*work = (struct gt_work){
		.start = start,
		.end = start + stored->duration,
		.launch = stored->launch,
		.process = (uint32_t)record.key.major,
		.name = stored->name,
		.lane = stored->lane,
		.thread = stored->thread,
		.kind = stored->kind,
		.direction = stored->direction,
		.launch_state = (uint8_t)stored->launch_state,
	};
	return 1;
}

void gt_work_rewind(struct gt_work_queue *queue)
{
	if (queue->by_start)
		gt_sorter_rewind(queue->by_start);
}

void gt_work_queue_finish(struct gt_work_queue *queue)
{
	gt_sorter_destroy(queue->by_correlation);
	gt_sorter_destroy(queue->by_start);
	free(queue->lanes.items);
	free(queue->process_facts.items);
	gt_map_finish(&queue->lane_by_key);
	gt_map_finish(&queue->thread_by_key);
	*queue = (struct gt_work_queue){0};
}
