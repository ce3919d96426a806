/* Launch calls and work meet in one sorter, by correlation, and then go into another, by time.
 *
 * A tape's work already knows its launch and goes straight to the second. There the only question
 * is which launches have no work. A table of recent correlations settles that for the pairs that
 * arrive close together, which is nearly all; what it evicts unsettled goes to the first sorter. */
#include "analysis/work.h"

#include "analysis/origins.h"
#include "base/fuzzing.h"

#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>

#define RECENT_LAUNCHES GT_SIZE_OR_FUZZING(1 << 17, 4)
#define PREFETCH_DISTANCE 512
#define READ_BACK_LIMIT (64 << 10)

/* What the sort key does not hold. */
struct stored_work {
	int64_t duration;
	int64_t launch;
	gt_name name;
	uint32_t lane;
	uint32_t thread;
	uint8_t kind;
	uint8_t launch_state;
	uint8_t host_call;
	bool reads_back : 1;
	uint8_t timing : 7;
	/* Only work that went through the join, or has an origin, is stored with these. */
	union {
		int64_t start; /* Before it. */
		uint64_t correlation;
	};
	uint32_t origin;
};

struct stored_launch {
	int64_t start;
	uint32_t thread : 31;
	uint32_t runs_kernels : 1;
	uint32_t origin;
};

enum seen {
	SEEN_CALL = 1,
	SEEN_WORK = 2,
};

struct gt_recent_launch {
	uint64_t correlation;
	uint32_t process;
	uint32_t seen;
	struct stored_launch call;
};

static __attribute__((noinline)) uint32_t find_thread(struct gt_work_queue *queue, uint32_t process,
						      int64_t thread)
{
	uint64_t *number = gt_map_put(&queue->thread_by_key, process, (uint64_t)thread);

	if (!number)
		return 0;
	if (!*number)
		*number = queue->thread_by_key.count;
	queue->last_thread.id = thread;
	queue->last_thread.process = process;
	return queue->last_thread.number = (uint32_t)*number;
}

inline uint32_t gt_work_thread(struct gt_work_queue *queue, uint32_t process, int64_t thread)
{
	if (GT_LIKELY(queue->last_thread.id == thread && queue->last_thread.process == process &&
		      queue->last_thread.number))
		return queue->last_thread.number;
	return find_thread(queue, process, thread);
}

static inline bool is_on_last_lane(const struct gt_work_queue *queue, const struct gt_event *work)
{
	const struct gt_gpu_stream *last = queue->last_lane;

	return last && last->stream == work->stream && last->device == work->device &&
	       last->process == work->process;
}

struct gt_gpu_stream *gt_work_lane(struct gt_work_queue *queue, const struct gt_event *work)
{
	if (is_on_last_lane(queue, work))
		return queue->last_lane;
	return queue->last_lane = gt_map_row(&queue->lane_by_key,
					     (uint64_t)work->process << 32 | (uint32_t)work->device,
					     (uint64_t)work->stream, &queue->lanes, work->process,
					     work->device, .stream = work->stream);
}

/* The record is built in place: copying one that was just written stalls the processor. */
static inline __attribute__((always_inline)) int add_by_start(struct gt_work_queue *queue,
							      uint32_t process, int64_t time,
							      struct stored_work stored,
							      struct gt_error *err)
{
	if (GT_UNLIKELY(!queue->by_start) &&
	    !(queue->by_start = gt_sorter_create(GT_SORT_BUDGET, err)))
		return -1;
	bool is_long = stored.correlation || stored.origin;
	struct stored_work *room = gt_sorter_reserve(
		queue->by_start, (struct gt_sort_key){process, time},
		is_long ? sizeof(stored) : offsetof(struct stored_work, correlation), err);

	if (!room)
		return -1;
	room->duration = stored.duration;
	room->launch = stored.launch;
	room->name = stored.name;
	room->lane = stored.lane;
	room->thread = stored.thread;
	room->kind = stored.kind;
	room->launch_state = stored.launch_state;
	room->host_call = stored.host_call;
	room->reads_back = stored.reads_back;
	room->timing = stored.timing;
	if (is_long) {
		room->correlation = stored.correlation;
		room->origin = stored.origin;
		GT_CLEAR_PADDING(room);
	}
	return 0;
}

/* A launch comes just before its work. Work of size 0 only says that the launch has some. */
static __attribute__((noinline)) int add_to_join(struct gt_work_queue *queue, uint32_t process,
						 uint64_t correlation, enum seen side,
						 const void *bytes, size_t size,
						 struct gt_error *err)
{
	struct gt_sort_key key = {(int64_t)correlation, (int64_t)process * 2 + (side == SEEN_WORK)};

	return gt_sort_later(&queue->by_correlation, key, bytes, size, err);
}

/* Its slots are read before they are written, which would cost a fresh page two faults. */
static struct gt_recent_launch *make_recent(void)
{
	size_t size = RECENT_LAUNCHES * sizeof(struct gt_recent_launch);
	void *slots = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	return slots == MAP_FAILED ? NULL : slots;
}

static void drop_join(struct gt_work_queue *queue)
{
	if (queue->recent)
		munmap(queue->recent, RECENT_LAUNCHES * sizeof(*queue->recent));
	gt_sorter_destroy(queue->by_correlation);
	queue->recent = NULL;
	queue->by_correlation = NULL;
}

static inline int evict(struct gt_work_queue *queue, const struct gt_recent_launch *slot,
			struct gt_error *err)
{
	if (GT_LIKELY(slot->seen != SEEN_WORK &&
		      (slot->seen != SEEN_CALL || !slot->call.runs_kernels)))
		return 0;
	return add_to_join(queue, slot->process, slot->correlation, slot->seen, &slot->call,
			   slot->seen == SEEN_CALL ? sizeof(slot->call) : 0, err);
}

/* A thread's correlations count up in their low half, so its slots are neighbours. */
static inline __attribute__((always_inline)) struct gt_recent_launch *
find_recent(struct gt_work_queue *queue, const struct gt_event *event, struct gt_error *err)
{
	uint64_t offset = ((event->correlation >> 32) + event->process * 7919u) * 0x9e3779b1u;
	struct gt_recent_launch *slot =
		&queue->recent[(event->correlation + offset) % RECENT_LAUNCHES];

	__builtin_prefetch((const void *)((uintptr_t)slot + PREFETCH_DISTANCE), 1);
	if (slot->correlation != event->correlation || slot->process != event->process) {
		if (evict(queue, slot, err) < 0)
			return NULL;
		slot->correlation = event->correlation;
		slot->process = event->process;
		slot->seen = 0;
	}
	return slot;
}

/* A line is known only to the call, so such work needs the join even if it knows its launch. */
static inline bool has_lines(const struct gt_work_queue *queue, uint32_t process)
{
	return queue->origins && queue->catalog->processes.items[process].has_stacks;
}

static inline uint32_t origin_of(const struct gt_work_queue *queue, const struct gt_event *event)
{
	return GT_UNLIKELY(event->arg_count) && queue->origins
		       ? gt_origin_of_event(queue->origins, event)
		       : 0;
}

static inline bool source_links(const struct gt_work_queue *queue, uint32_t process)
{
	return process < queue->processes.count && queue->processes.items[process].source_links;
}

static inline enum gt_work_timing timing_of(const struct gt_event *work)
{
	if (GT_LIKELY(!(work->flags & (GT_EVENT_GRAPH | GT_EVENT_ESTIMATED))))
		return GT_TIMED;
	if (work->flags & GT_EVENT_WHOLE)
		return GT_TIMED_WHOLE;
	if (work->flags & GT_EVENT_ESTIMATED)
		return GT_TIME_ESTIMATED;
	return work->count ? GT_TIMED_NODE : GT_TIMED;
}

/* For work on the last lane. Its thread is 0 when out of memory. */
static inline __attribute__((always_inline)) struct stored_work
describe_work(struct gt_work_queue *queue, const struct gt_event *work, bool is_linked)
{
	struct gt_process_links *links = &queue->processes.items[work->process];
	bool is_kernel = work->kind == GT_EVENT_KERNEL;

	if (is_kernel && !queue->last_lane->kernels++)
		queue->last_lane->first_kernel = work->name;
	if (is_kernel)
		queue->last_lane->last_kernel = work->name;
	links->linked_kernels += is_kernel && is_linked;
	return (struct stored_work){
		.duration = work->duration,
		.launch = is_linked ? GT_MAX(GT_MIN(work->launch_start, GT_TIME_LIMIT),
					     -GT_TIME_LIMIT)
				    : work->start,
		.name = work->name,
		.lane = (uint32_t)(queue->last_lane - queue->lanes.items),
		.thread = is_linked ? gt_work_thread(queue, work->process, work->thread) : 0,
		.kind = (uint8_t)work->kind,
		.launch_state = is_linked ? GT_LAUNCH_KNOWN : GT_LAUNCH_NOT_LINKED,
		.host_call = work->direction == GT_DIRECTION_HOST_TO_HOST ? GT_HOST_COPIES : 0,
		.reads_back = work->direction == GT_DIRECTION_DEVICE_TO_HOST && work->bytes &&
			      work->bytes <= READ_BACK_LIMIT,
		.timing = timing_of(work),
		.origin = origin_of(queue, work),
	};
}

static int add_linked_work(struct gt_work_queue *queue, const struct gt_event *work,
			   struct gt_error *err)
{
	if (GT_UNLIKELY(queue->only_unlinked))
		return 0;
	struct gt_recent_launch *slot = find_recent(queue, work, err);

	if (!slot)
		return -1;
	slot->seen |= SEEN_WORK;
	struct stored_work stored = describe_work(queue, work, true);

	return stored.thread ? add_by_start(queue, work->process, work->start, stored, err)
			     : gt_fail_memory(err);
}

static __attribute__((noinline)) int add_any_work(struct gt_work_queue *queue,
						  const struct gt_event *work, struct gt_error *err)
{
	struct gt_process_links *links = gt_array_reach(&queue->processes, work->process);
	bool is_linked = work->flags & GT_EVENT_HAS_LAUNCH;

	if (!links || !gt_work_lane(queue, work))
		return gt_fail_memory(err);
	queue->any_linked |= is_linked;
	links->any_linked |= is_linked;
	links->has_launch_calls |= is_linked;
	if (is_linked && !has_lines(queue, work->process)) {
		if (!queue->recent && !(queue->recent = make_recent()))
			return gt_fail_memory(err);
		links->source_links = true;
		links->is_own = queue->catalog->processes.items[work->process].boot_id;
		return add_linked_work(queue, work, err);
	}
	struct stored_work stored = describe_work(queue, work, is_linked);

	if (is_linked && !stored.thread)
		return gt_fail_memory(err);
	if (!work->correlation) {
		links->unlinked_kernels += work->kind == GT_EVENT_KERNEL && !is_linked;
		return add_by_start(queue, work->process, work->start, stored, err);
	}
	queue->any_joined = true;
	stored.start = work->start;
	return add_to_join(queue, work->process, work->correlation, SEEN_WORK, GT_RECORD(stored),
			   err);
}

/* This and gt_work_add_call keep short the path that nearly all of a tape's events take. */
int gt_work_add_work(struct gt_work_queue *queue, const struct gt_event *work, struct gt_error *err)
{
	if (work->flags & GT_EVENT_HAS_LAUNCH && source_links(queue, work->process) &&
	    is_on_last_lane(queue, work))
		return add_linked_work(queue, work, err);
	return add_any_work(queue, work, err);
}

static inline __attribute__((always_inline)) int note_launch(struct gt_work_queue *queue,
							     const struct gt_event *call,
							     bool runs_kernels,
							     struct gt_error *err)
{
	if (GT_UNLIKELY(queue->only_unlinked))
		return 0;
	struct gt_recent_launch *slot = find_recent(queue, call, err);

	if (!slot)
		return -1;
	slot->seen |= SEEN_CALL;
	slot->call.start = call->start;
	slot->call.runs_kernels = runs_kernels;
	return 0;
}

static __attribute__((noinline)) void pair_launches(struct gt_work_queue *queue, uint32_t process,
						    uint64_t outer, uint64_t inner)
{
	uint64_t *count = gt_map_put(&queue->inner_counts, process, outer);

	if (count && gt_map_set(&queue->outer_by_inner, process, inner, outer))
		++*count;
	else
		queue->catalog->failed = true;
}

/* A profiler may give a runtime launch and the driver launch inside it a correlation each, and the
 * kernel only one of them. They follow each other among their thread's launches. */
static inline __attribute__((always_inline)) void notice_nesting(struct gt_work_queue *queue,
								 const struct gt_event *call)
{
	struct gt_outer_launch *last =
		&queue->outer_launches[(uint64_t)call->thread % GT_COUNT_OF(queue->outer_launches)];
	int64_t end = gt_event_end(call);

	if (GT_UNLIKELY(call->start < last->end && last->start < end) &&
	    last->thread == call->thread && last->process == call->process &&
	    last->name != call->name && last->correlation != call->correlation) {
		if (last->start <= call->start && end <= last->end) {
			pair_launches(queue, call->process, last->correlation, call->correlation);
			return;
		}
		if (call->start <= last->start && last->end <= end)
			pair_launches(queue, call->process, call->correlation, last->correlation);
	}
	*last = (struct gt_outer_launch){call->start,	    end,	   call->thread,
					 call->correlation, call->process, call->name};
}

/* Of nested launches, only the last to be found without work shows that none of them has any. */
static bool partner_may_have_work(struct gt_work_queue *queue, struct gt_sort_key launch)
{
	uint64_t process = (uint64_t)launch.minor / 2, own = (uint64_t)launch.major;
	uint64_t outer = gt_map_get(&queue->outer_by_inner, process, own);
	uint64_t *others = gt_map_find(&queue->inner_counts, process, outer ? outer : own);

	return others && (*others)-- > 0;
}

static int add_launch(struct gt_work_queue *queue, const struct gt_event *call, bool runs_kernels,
		      struct gt_error *err)
{
	if (runs_kernels)
		notice_nesting(queue, call);
	if (source_links(queue, call->process))
		return note_launch(queue, call, runs_kernels, err);
	struct gt_process_links *links = gt_array_reach(&queue->processes, call->process);
	struct stored_launch stored = {call->start,
				       gt_work_thread(queue, call->process, call->thread),
				       runs_kernels, origin_of(queue, call)};

	if (!links || !stored.thread)
		return gt_fail_memory(err);
	links->has_launch_calls = true;
	return add_to_join(queue, call->process, call->correlation, SEEN_CALL, GT_RECORD(stored),
			   err);
}

static __attribute__((noinline)) int add_any_call(struct gt_work_queue *queue,
						  const struct gt_event *call, struct gt_error *err)
{
	enum gt_name_role role = gt_name_role(&queue->roles, queue->catalog, call->name);
	bool failed = call->flags & GT_EVENT_FAILED;
	enum gt_host_call meaning;

	if (call->correlation && call->flags & GT_EVENT_LAUNCHES) {
		if (GT_UNLIKELY(!queue->named_by_kernel))
			queue->named_by_kernel =
				gt_catalog_name(queue->catalog, GT_CATEGORY_KERNEL_LAUNCH);
		if (call->category == queue->named_by_kernel)
			role = GT_NAME_RUNS_KERNELS;
		if (add_launch(queue, call, role == GT_NAME_RUNS_KERNELS && !failed, err) < 0)
			return -1;
	}
	if (role == GT_NAME_COPIES && call->flags & GT_EVENT_LAUNCHES)
		meaning = GT_HOST_COPIES;
	else if (call->flags & GT_EVENT_WAITS)
		meaning = GT_HOST_WAITS;
	else if (role == GT_NAME_MPI)
		meaning = GT_HOST_COMMUNICATES;
	else if (role == GT_NAME_BEGINS_CAPTURE && !failed)
		meaning = GT_HOST_BEGINS_CAPTURE;
	else if (role == GT_NAME_ENDS_CAPTURE)
		meaning = GT_HOST_ENDS_CAPTURE;
	else
		return 0;
	struct stored_work stored = {.duration = call->duration,
				     .launch = call->start,
				     .name = call->name,
				     .thread = gt_work_thread(queue, call->process, call->thread),
				     .kind = GT_EVENT_CALL,
				     .host_call = (uint8_t)meaning,
				     .origin = origin_of(queue, call)};

	if (!stored.thread)
		return gt_fail_memory(err);
	return add_by_start(queue, call->process, gt_event_end(call), stored, err);
}

int gt_work_add_call(struct gt_work_queue *queue, const struct gt_event *call, struct gt_error *err)
{
	enum gt_name_role role =
		call->name < queue->roles.count ? queue->roles.items[call->name] : 0;

	if ((role == GT_NAME_RUNS_KERNELS || role == GT_NAME_PLAIN) && call->correlation &&
	    (call->flags & ~GT_EVENT_GRAPH) == GT_EVENT_LAUNCHES &&
	    call->process < queue->processes.count && queue->processes.items[call->process].is_own)
		return note_launch(queue, call, role == GT_NAME_RUNS_KERNELS, err);
	return add_any_call(queue, call, err);
}

static int add_joined(struct gt_work_queue *queue, const struct gt_sorted *record,
		      const struct stored_launch *launch, struct gt_error *err)
{
	uint32_t process = (uint32_t)(record->key.minor / 2);
	struct gt_process_links *links = &queue->processes.items[process];
	struct stored_work work = *(const struct stored_work *)record->bytes;
	int64_t start = work.start;

	work.correlation = (uint64_t)record->key.major;
	if (launch && !work.origin)
		work.origin = launch->origin;
	if (work.launch_state == GT_LAUNCH_KNOWN)
		return add_by_start(queue, process, start, work, err);
	/* A source that links work has the last word: only some of its calls reach the join. */
	if (links->any_linked)
		launch = NULL;
	if (launch) {
		work.launch = launch->start;
		work.launch_state = GT_LAUNCH_KNOWN;
		work.thread = launch->thread;
	} else if (links->has_launch_calls) {
		work.launch_state = GT_LAUNCH_MISSING;
	}
	if (work.kind == GT_EVENT_KERNEL)
		(*(launch ? &links->linked_kernels : &links->unlinked_kernels))++;
	return add_by_start(queue, process, start, work, err);
}

static int join_sorted(struct gt_work_queue *queue, struct gt_error *err)
{
	struct gt_sort_key launch_key = {0, -1};
	struct stored_launch launch = {0};
	bool lacks_work = false;

	for (struct gt_sorted record;;) {
		int status = gt_sorter_next(queue->by_correlation, &record, err);
		bool linked = status > 0 && launch_key.major == record.key.major &&
			      launch_key.minor == record.key.minor / 2 * 2;

		if (!linked && lacks_work && status >= 0 &&
		    !partner_may_have_work(queue, launch_key)) {
			struct stored_work call = {.launch = launch.start,
						   .kind = GT_EVENT_CALL,
						   .host_call = GT_HOST_LAUNCHES_UNRECORDED};

			if (add_by_start(queue, (uint32_t)(launch_key.minor / 2), launch.start,
					 call, err) < 0)
				return -1;
		}
		if (status <= 0)
			return status;
		if (record.key.minor % 2 == 0) {
			const struct stored_launch *call = record.bytes;

			/* A runtime call and the driver call inside it share a correlation. */
			if (!linked || call->start < launch.start)
				launch = *call;
			launch_key = record.key;
			lacks_work = launch.runs_kernels;
			continue;
		}
		lacks_work = false;
		if (record.size && add_joined(queue, &record, linked ? &launch : NULL, err) < 0)
			return -1;
	}
}

/* Launches with no GPU work at all. Our own tracer, which alone records a boot id, leaves timing
 * off on request. Other profilers just write no kernels. */
static bool expects_work(const struct gt_catalog *catalog)
{
	for (size_t i = 0; i < catalog->processes.count; i++)
		if (catalog->processes.items[i].times_gpu)
			return true;
	for (size_t i = 0; i < catalog->processes.count; i++)
		if (catalog->processes.items[i].boot_id)
			return false;
	return true;
}

static int join(struct gt_work_queue *queue, struct gt_error *err)
{
	int status = 0;

	for (size_t i = 0; queue->recent && i < RECENT_LAUNCHES && !status; i++)
		status = evict(queue, &queue->recent[i], err);
	if (!status && queue->by_correlation &&
	    (queue->lanes.count || expects_work(queue->catalog)))
		status = join_sorted(queue, err);
	drop_join(queue);
	return status;
}

/* A launch into a graph that is being captured runs nothing. Where most kernels cannot be linked to
 * their calls, a launch without work means nothing either. */
static bool is_delivered(struct gt_work_queue *queue, uint32_t process, enum gt_host_call call)
{
	if (process != queue->capturing_process)
		queue->open_captures = 0;
	queue->capturing_process = process;
	if (call == GT_HOST_BEGINS_CAPTURE)
		queue->open_captures++;
	if (call == GT_HOST_ENDS_CAPTURE && queue->open_captures)
		queue->open_captures--;
	if (call != GT_HOST_LAUNCHES_UNRECORDED)
		return call < GT_HOST_BEGINS_CAPTURE;
	const struct gt_process_links *links = &queue->processes.items[process];

	return !queue->open_captures && links->linked_kernels >= links->unlinked_kernels;
}

int gt_work_next(struct gt_work_queue *queue, struct gt_work *work, struct gt_error *err)
{
	const struct stored_work *stored;
	struct gt_sorted record;

	if (GT_UNLIKELY(queue->by_correlation || queue->recent) && join(queue, err) < 0)
		return -1;
	do {
		int status = queue->by_start ? gt_sorter_next(queue->by_start, &record, err) : 0;

		if (status <= 0)
			return status;
		stored = record.bytes;
	} while (stored->kind == GT_EVENT_CALL &&
		 !is_delivered(queue, (uint32_t)record.key.major, stored->host_call));
	int64_t start = stored->kind == GT_EVENT_CALL ? stored->launch : record.key.minor;

	*work = (struct gt_work){
		.start = start,
		.end = start + stored->duration,
		.launch = stored->launch,
		.process = (uint32_t)record.key.major,
		.name = stored->name,
		.lane = stored->lane,
		.thread = stored->thread,
		.kind = stored->kind,
		.launch_state = stored->launch_state,
		.host_call = stored->host_call,
		.reads_back = stored->reads_back,
		.timing = stored->timing,
	};
	if (record.size == sizeof(*stored)) {
		work->correlation = stored->correlation;
		work->origin = stored->origin;
	}
	return 1;
}

void gt_work_rewind(struct gt_work_queue *queue)
{
	queue->open_captures = 0;
	if (queue->by_start)
		gt_sorter_rewind(queue->by_start);
}

void gt_work_queue_drop_work(struct gt_work_queue *queue)
{
	drop_join(queue);
	gt_sorter_destroy(queue->by_start);
	queue->by_start = NULL;
}

void gt_work_queue_finish(struct gt_work_queue *queue)
{
	gt_work_queue_drop_work(queue);
	free(queue->lanes.items);
	free(queue->processes.items);
	free(queue->roles.items);
	gt_map_finish(&queue->outer_by_inner);
	gt_map_finish(&queue->inner_counts);
	gt_map_finish(&queue->lane_by_key);
	gt_map_finish(&queue->thread_by_key);
	*queue = (struct gt_work_queue){0};
}
