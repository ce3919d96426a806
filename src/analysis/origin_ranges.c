/* The join of launches to the operators, modules and Python functions that were open round them.
 *
 * Each such range says a part of an origin, and goes into a sorter by process and start. A walk
 * over that keeps a stack for each thread, and the innermost range that knows a member gives it.
 * The queue has its work in order of start, so launches are sorted once to meet the walk, and their
 * origins once more to meet the work again. Both are nearly in order already. A trace without such
 * ranges pays for none of this. */
#include "analysis/amount.h"
#include "analysis/origins.h"
#include "base/fuzzing.h"
#include "stream/operator.h"

#include <stddef.h>

/* Only ranges that overlap without nesting, or a deep recursion, get this far. */
#define DEEPEST_STACK GT_SIZE_OR_FUZZING(256, 4)
#define FORWARD_OPERATORS GT_SIZE_OR_FUZZING(1 << 18, 4)

struct stored_range {
	int64_t duration;
	uint32_t thread;
	uint32_t origin;
	/* Only operators that autograd numbered are stored with these. */
	uint32_t sequence;
	uint32_t is_backward; /* A bool would leave padding. */
};

struct open_range {
	int64_t start;
	int64_t end;
	uint32_t origin;
	bool has_launched;
};

struct range_stack {
	struct open_range *items; /* By start, and the longer first. */
	size_t count;
	size_t capacity;
};

struct forward_operator {
	uint32_t process;
	uint32_t sequence;
	gt_name module;
	gt_name line;
};

struct gt_range_walk {
	gt_name sequence_key;
	gt_name forward_thread_key;
	bool has_begun;
	struct gt_sort_key reached;
	int status; /* Of the sorter: 1 while `next` is a range. */
	struct gt_sorted next;
	GT_ARRAY(struct range_stack) stacks; /* By thread. */
	struct forward_operator *forwards;   /* The latest, by their sequence numbers. */
};

struct waiting_call {
	int64_t place; /* In the queue's order. */
	uint32_t thread;
	uint32_t origin : 31;
	uint32_t is_work : 1;
};

struct found_origin {
	uint32_t number;
	uint32_t begins_operator; /* A bool would leave padding. */
};

static bool begin_ranges(struct gt_origins *origins, struct gt_error *err)
{
	struct gt_catalog *catalog = origins->queue->catalog;

	if (!(origins->walk = calloc(1, sizeof(*origins->walk))))
		return gt_fail_memory(err) == 0;
	origins->walk->sequence_key = gt_catalog_name(catalog, GT_OPERATOR_SEQUENCE);
	origins->walk->forward_thread_key = gt_catalog_name(catalog, GT_OPERATOR_FORWARD_THREAD);
	return (origins->ranges = gt_sorter_create(GT_SMALL_SORT_BUDGET, err));
}

int gt_origins_add_range(struct gt_origins *origins, const struct gt_event *range, bool is_kept,
			 struct gt_error *err)
{
	if (range->flags & (GT_EVENT_INSTANT | GT_EVENT_ASYNC | GT_EVENT_ON_DEVICE))
		return 0;
	uint32_t origin = gt_origin_of_event(origins, range);

	if (!origin)
		return 0;
	struct gt_operator_shape *shape = gt_origin_shape(origins, origin);
	uint32_t thread = gt_work_thread(origins->queue, range->process, range->thread);

	if (!thread)
		return gt_fail_memory(err);
	if (GT_UNLIKELY(!origins->walk) && !begin_ranges(origins, err))
		return -1;
	if (shape && is_kept && !(range->flags & GT_EVENT_UNFINISHED)) {
		shape->calls++;
		gt_accumulate(&shape->host_ns, range->duration);
	}
	int64_t sequence = gt_event_integer(range, origins->walk->sequence_key, -1);
	struct stored_range *room = gt_sorter_reserve(
		origins->ranges, (struct gt_sort_key){range->process, range->start},
		sequence < 0 ? offsetof(struct stored_range, sequence) : sizeof(*room), err);

	if (!room)
		return -1;
	room->duration = range->duration;
	room->thread = thread;
	room->origin = origin;
	if (sequence >= 0) {
		room->sequence = (uint32_t)sequence;
		room->is_backward =
			gt_event_integer(range, origins->walk->forward_thread_key, 0) != 0;
	}
	return 0;
}

/* Fills in what `origin` lacks, and returns the range of the operator that it got, if any. */
static struct open_range *look_outwards(struct gt_origins *origins, const struct range_stack *stack,
					int64_t time, struct gt_host_origin *origin)
{
	struct open_range *giver = NULL;
	bool has_only_class = false;

	for (size_t i = stack->count; i--;) {
		if (stack->items[i].end <= time)
			continue;
		struct gt_host_origin outer = *gt_origin(origins, stack->items[i].origin);

		if (!origin->shape && outer.shape) {
			origin->operator_name = outer.operator_name;
			origin->shape = outer.shape;
			giver = &stack->items[i];
		}
		origin->line = origin->line ? origin->line : outer.line;
		if (outer.module && !origin->module) {
			origin->module = outer.module;
			has_only_class = !outer.shape;
		} else if (outer.module && has_only_class) {
			if (!outer.shape)
				origin->module = gt_origins_inner_module(origins, outer.module,
									 origin->module);
			has_only_class = false;
		}
		if (origin->shape && origin->module && origin->line && !has_only_class)
			break;
	}
	return giver;
}

/* Several operators may bear a number, and the last of them made the node of the backward pass. */
static int tie_to_forward(struct gt_origins *origins, const struct stored_range *stored,
			  struct open_range *range, struct gt_error *err)
{
	struct gt_range_walk *walk = origins->walk;
	uint32_t process = (uint32_t)walk->next.key.major;
	struct gt_host_origin origin = *gt_origin(origins, range->origin);

	if (origin.module || origin.line)
		return 0;
	if (!walk->forwards &&
	    !(walk->forwards = calloc(FORWARD_OPERATORS, sizeof(*walk->forwards))))
		return gt_fail_memory(err);
	struct forward_operator *forward = &walk->forwards[stored->sequence % FORWARD_OPERATORS];

	if (!stored->is_backward) {
		look_outwards(origins, &walk->stacks.items[stored->thread], range->start, &origin);
		*forward = (struct forward_operator){process, stored->sequence, origin.module,
						     origin.line};
	} else if (forward->process == process && forward->sequence == stored->sequence) {
		origin.module = forward->module;
		origin.line = forward->line;
		range->origin = gt_origin_number(origins, origin);
	}
	return 0;
}

static inline int open_next_range(struct gt_origins *origins, struct gt_error *err)
{
	struct gt_range_walk *walk = origins->walk;
	const struct stored_range *stored = walk->next.bytes;
	struct open_range range = {walk->next.key.minor, walk->next.key.minor + stored->duration,
				   stored->origin, false};
	struct range_stack *stack = gt_array_reach(&walk->stacks, stored->thread);

	if (!stack)
		return gt_fail_memory(err);
	while (stack->count && stack->items[stack->count - 1].end <= range.start)
		stack->count--;
	if (origins->has_places && walk->next.size == sizeof(*stored) &&
	    tie_to_forward(origins, stored, &range, err) < 0)
		return -1;
	if (GT_UNLIKELY(stack->count == DEEPEST_STACK))
		gt_array_remove(stack, stack->items);
	size_t place = stack->count;

	if (!gt_array_push(stack))
		return gt_fail_memory(err);
	for (struct open_range *items = stack->items;
	     place && items[place - 1].start == range.start && items[place - 1].end < range.end;
	     place--)
		items[place] = items[place - 1];
	stack->items[place] = range;
	return 0;
}

static bool is_before(struct gt_sort_key a, struct gt_sort_key b)
{
	return a.major != b.major ? a.major < b.major : a.minor < b.minor;
}

static int walk_to(struct gt_origins *origins, struct gt_sort_key moment, struct gt_error *err)
{
	struct gt_range_walk *walk = origins->walk;

	if (GT_UNLIKELY(!walk->has_begun || is_before(moment, walk->reached))) {
		for (size_t i = 0; i < walk->stacks.count; i++)
			walk->stacks.items[i].count = 0;
		gt_sorter_rewind(origins->ranges);
		walk->status = gt_sorter_next(origins->ranges, &walk->next, err);
		walk->has_begun = true;
	}
	walk->reached = moment;
	while (walk->status > 0 && !is_before(moment, walk->next.key))
		walk->status = open_next_range(origins, err) < 0
				       ? -1
				       : gt_sorter_next(origins->ranges, &walk->next, err);
	return GT_MIN(walk->status, 0);
}

static int find_origin(struct gt_origins *origins, struct gt_sort_key moment,
		       const struct waiting_call *call, struct found_origin *found,
		       struct gt_error *err)
{
	*found = (struct found_origin){call->origin, false};
	if (!origins->ranges)
		return 0;
	if (walk_to(origins, moment, err) < 0)
		return -1;
	if (call->thread >= origins->walk->stacks.count)
		return 0;
	struct gt_host_origin origin = *gt_origin(origins, call->origin);
	struct open_range *giver = look_outwards(
		origins, &origins->walk->stacks.items[call->thread], moment.minor, &origin);

	found->number = giver && !memcmp(&origin, gt_origin(origins, giver->origin), sizeof(origin))
				? giver->origin
				: gt_origin_number(origins, origin);
	if (giver && call->is_work) {
		found->begins_operator = !giver->has_launched;
		giver->has_launched = true;
	}
	return 0;
}

int gt_origin_at(struct gt_origins *origins, uint32_t process, uint32_t thread, int64_t time,
		 uint32_t *number, struct gt_error *err)
{
	struct found_origin found;
	int status = find_origin(origins, (struct gt_sort_key){process, time},
				 &(struct waiting_call){.thread = thread}, &found, err);

	*number = found.number;
	return status;
}

static bool has_call(const struct gt_work *work)
{
	return work->thread && work->launch_state == GT_LAUNCH_KNOWN;
}

static int sort_calls(struct gt_work_queue *queue, struct gt_sorter *calls, struct gt_error *err)
{
	struct gt_work work;
	int status;

	gt_work_rewind(queue);
	for (int64_t place = 0; (status = gt_work_next(queue, &work, err)) > 0;) {
		if (!has_call(&work))
			continue;
		struct waiting_call *room = gt_sorter_reserve(
			calls, (struct gt_sort_key){work.process, work.launch}, sizeof(*room), err);

		if (!room)
			return -1;
		*room = (struct waiting_call){place++, work.thread, work.origin,
					      work.kind != GT_EVENT_CALL};
	}
	return status;
}

int gt_origins_join(struct gt_origins *origins, struct gt_error *err)
{
	if (!origins->ranges || origins->of_work)
		return 0;
	struct gt_sorter *calls = gt_sorter_create(GT_SMALL_SORT_BUDGET, err);
	int status = calls ? sort_calls(origins->queue, calls, err) : -1;

	if (!status && !(origins->of_work = gt_sorter_create(GT_SMALL_SORT_BUDGET, err)))
		status = -1;
	for (struct gt_sorted record;
	     !status && (status = gt_sorter_next(calls, &record, err)) > 0;) {
		const struct waiting_call *call = record.bytes;
		struct found_origin *room = gt_sorter_reserve(
			origins->of_work, (struct gt_sort_key){0, call->place}, sizeof(*room), err);

		status = room ? find_origin(origins, record.key, call, room, err) : -1;
	}
	gt_sorter_destroy(calls);
	return status;
}

int gt_origins_complete(struct gt_origins *origins, struct gt_work *work, struct gt_error *err)
{
	struct gt_sorted record;
	int status = has_call(work) ? gt_sorter_next(origins->of_work, &record, err) : 0;

	if (status > 0) {
		const struct found_origin *found = record.bytes;

		work->origin = found->number;
		work->begins_operator = found->begins_operator;
	}
	return GT_MIN(status, 0);
}

void gt_origins_drop_ranges(struct gt_origins *origins)
{
	struct gt_range_walk *walk = origins->walk;

	for (size_t i = 0; walk && i < walk->stacks.count; i++)
		free(walk->stacks.items[i].items);
	if (walk) {
		free(walk->stacks.items);
		free(walk->forwards);
	}
	free(walk);
	gt_sorter_destroy(origins->ranges);
	gt_sorter_destroy(origins->of_work);
	origins->walk = NULL;
	origins->ranges = origins->of_work = NULL;
}
