/* Each thread owns a stack of the operators that it is in, and a channel for them, so nothing here
 * takes a lock. An operator is written when it ends; until then it is an open entry of its chunk,
 * so a killed process shows it as unfinished. The stack is kept while tracing is off too, since a
 * graph that is captured then may run later. */
#include "frameworks/operators.h"

#include "frameworks/torch.h"
#include "runtime/control/switch.h"
#include "runtime/process.h"
#include "runtime/settings.h"
#include "stream/event.h"
#include "stream/operator.h"
#include "stream/stack.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#define TIME_STEP_NS 256
#define ARGUMENT(key, type)                                                                        \
	{                                                                                          \
		key, GT_ROLE_ARGUMENT, GT_FIELD_##type, NULL                                       \
	}

static const struct gt_field fields[] = {
	{"name", GT_ROLE_NAME, GT_FIELD_STRING, NULL},
	ARGUMENT(GT_OPERATOR_DIMS, JSON),
	ARGUMENT(GT_OPERATOR_TYPES, JSON),
	ARGUMENT(GT_OPERATOR_VALUES, JSON),
	ARGUMENT(GT_OPERATOR_MODULE, STRING),
	ARGUMENT(GT_STACK_PYTHON_KEY, STRING),
	ARGUMENT(GT_OPERATOR_FORWARD, STRING),
	ARGUMENT(GT_OPERATOR_SEQUENCE, INT),
	ARGUMENT(GT_OPERATOR_FORWARD_THREAD, UINT),
};

#define OPERATOR_LAYOUT(count)                                                                     \
	{                                                                                          \
		.layout = {                                                                        \
			.name = "",                                                                \
			.category = GT_CATEGORY_OPERATOR,                                          \
			.kind = GT_EVENT_FUNCTION,                                                 \
			.field_count = (count),                                                    \
			.core_count = 1,                                                           \
			.fields = fields                                                           \
		}                                                                                  \
	}

static struct gt_lazy_layout plain = OPERATOR_LAYOUT(GT_COUNT_OF(fields) - 2);
static struct gt_lazy_layout numbered = OPERATOR_LAYOUT(GT_COUNT_OF(fields));

__thread struct gt_operators *gt_own_operators;

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;

static void forget(void)
{
	struct gt_operators *operators = gt_own_operators;

	if (!operators)
		return;
	gt_own_operators = NULL;
	gt_torch_cache_destroy(operators->torch);
	gt_places_finish(&operators->places);
	free(operators->open.items);
	free(operators->tensors.items);
	free(operators);
}

static void close_thread(void *unused)
{
	GT_DEFER_SIGNALS;

	(void)unused;
	if (gt_own_operators)
		gt_channel_close(&gt_own_operators->channel);
	forget();
}

static void create_key(void)
{
	pthread_key_create(&exit_key, close_thread);
}

/* A recording takes them unasked, but not from processes that use no GPU, such as data loaders. */
struct gt_operators *gt_operators_open(void)
{
	bool is_wanted = gt_settings()->operators || (gt_operators_wanted() && gt_threads_open);

	if (!is_wanted || gt_in_signal_handler() || !gt_thread_start(&gt_this_thread))
		return NULL;
	int saved_errno = errno;

	gt_process_on_fork(forget);
	pthread_once(&key_once, create_key);
	gt_own_operators = calloc(1, sizeof(*gt_own_operators));
	pthread_setspecific(exit_key, gt_own_operators);
	errno = saved_errno;
	return gt_own_operators;
}

/* An operator that runs no Python is where the one round it is. One that does, as in a backward
 * pass of the user's own, is still in that one's module unless it calls another. */
static inline void find_place(struct gt_operators *operators, const struct gt_operator *outer,
			      uint64_t position, struct gt_operator_label *label)
{
	struct gt_program_place place = {0};

	if (outer)
		place = (struct gt_program_place){outer->label.stack, outer->label.module};
	if (position && (!outer || outer->position != position)) {
		struct gt_program_place own = gt_places_find(&operators->places);

		place.stack = own.stack;
		place.module = own.module ? own.module : place.module;
	}
	label->stack = place.stack;
	label->module = place.module;
}

/* Times are most of an operator's bytes in a tape, and their last digits say nothing. It is never
 * before the thread's last event, so operators still nest with its calls and markers. */
static inline int64_t coarse_now(int64_t least_gap)
{
	struct gt_thread_clock *clock = &gt_this_thread.clock;
	int64_t latest = clock->latest, now = gt_clock_now(clock) & -TIME_STEP_NS;

	return clock->latest = GT_MAX(now, latest + least_gap);
}

static inline struct gt_open_range *open_entry(struct gt_operators *operators, size_t depth)
{
	return depth < GT_CHUNK_OPEN_RANGES ? &operators->channel.chunk->ranges[depth] : NULL;
}

struct gt_operator *gt_operator_push(struct gt_operators *operators, uint64_t key, uint32_t name)
{
	size_t depth = operators->open.count;
	struct gt_operator *added = gt_array_push(&operators->open);

	if (GT_UNLIKELY(!added)) {
		gt_process_lose(1);
		return NULL;
	}
	added->key = key;
	added->label.name = name;
	added->forward = depth ? added[-1].forward : 0;
	added->first_tensor = (uint32_t)operators->tensors.count;
	added->sequence = GT_NO_SEQUENCE;
	added->position = gt_python_position();
	find_place(operators, depth ? added - 1 : NULL, added->position, &added->label);
	return added;
}

struct gt_operator *gt_operator_begin(struct gt_operators *operators, uint64_t key, uint32_t name)
{
	size_t depth = operators->open.count;
	struct gt_operator *added = gt_operator_push(operators, key, name);

	if (!added || !gt_tracing_on())
		return added;
	if (GT_UNLIKELY(!operators->channel.chunk)) {
		gt_channel_open(&operators->channel, gt_process_tape(), GT_STREAM_EVENTS,
				gt_this_thread.id);
		gt_channel_share_name(&operators->channel, &gt_this_thread.calls);
	}
	struct gt_open_range *open = open_entry(operators, depth);

	/* Readers tell operators apart by their starts. */
	added->start = coarse_now(1);
	if (open) {
		open->type = gt_head_of(&plain).type;
		open->category = name;
		open->name_size = 0;
		atomic_store_explicit(&open->start, added->start, memory_order_release);
	}
	return added;
}

void gt_operator_rename(struct gt_operators *operators, struct gt_operator *open, uint32_t name)
{
	struct gt_open_range *entry =
		open->start ? open_entry(operators, (size_t)(open - operators->open.items)) : NULL;

	open->label.name = name;
	if (entry)
		entry->category = name;
}

static inline void end_innermost(struct gt_operators *operators)
{
	size_t depth = --operators->open.count;
	const struct gt_operator *ended = &operators->open.items[depth];
	const struct gt_operator_label *label = &ended->label;

	operators->tensors.count = ended->first_tensor;
	if (!ended->start)
		return;
	int64_t end = coarse_now(0);
	bool has_sequence = ended->sequence != GT_NO_SEQUENCE;
	struct gt_record_head head = gt_head_of(has_sequence ? &numbered : &plain);
	size_t size = gt_record_size(head.field_count, 0);
	struct gt_record *record = gt_channel_reserve(&operators->channel, size);
	struct gt_open_range *open = open_entry(operators, depth);
	uint64_t *field = record->fields;

	*record = (struct gt_record){head, ended->start, end};
	*field++ = label->name;
	*field++ = label->dims;
	*field++ = label->types;
	*field++ = label->values;
	*field++ = label->module;
	*field++ = label->stack;
	*field++ = ended->forward;
	if (has_sequence) {
		*field++ = (uint64_t)ended->sequence;
		*field++ = ended->forward_thread;
	}
	/* A reader knows an open entry's record by its type. */
	if (open)
		open->type = head.type;
	gt_channel_commit(&operators->channel, size);
	if (open)
		atomic_store_explicit(&open->start, 0, memory_order_release);
	gt_channel_prefetch(record, size);
}

void gt_operator_end(uint64_t key)
{
	struct gt_operators *operators = gt_own_operators;
	size_t depth = operators && !gt_this_thread.unobserved ? operators->open.count : 0;

	while (depth && operators->open.items[depth - 1].key != key)
		depth--;
	while (depth && operators->open.count >= depth)
		end_innermost(operators);
}

struct gt_operator_label gt_operator_label(void)
{
	GT_DEFER_SIGNALS;
	struct gt_operator_label label = {0};
	struct gt_operators *operators = gt_own_operators;

	/* A handler may have interrupted the interpreter anywhere. */
	if (gt_in_signal_handler() || gt_this_thread.faulted ||
	    (!operators && !(gt_operators_in_python() && (operators = gt_operators_of_thread()))))
		return label;
	const struct gt_operator *innermost = gt_operator_innermost(operators);

	if (innermost)
		label = innermost->label;
	find_place(operators, innermost, gt_python_position(), &label);
	return label;
}

struct gt_operator_label gt_allocating_operator_label(void)
{
	struct gt_operator_label label = gt_operator_label();
	const struct gt_operator *maker =
		label.name ? gt_operator_innermost(gt_own_operators) : NULL;

	while (maker && maker->only_allocates && maker != gt_own_operators->open.items)
		label.name = (--maker)->label.name;
	return label;
}

size_t gt_operator_tensors(const struct gt_launch_tensor **tensors)
{
	const struct gt_operators *operators = gt_own_operators;
	const struct gt_operator *innermost = operators ? gt_operator_innermost(operators) : NULL;
	size_t count = innermost ? operators->tensors.count - innermost->first_tensor : 0;

	*tensors = count ? &operators->tensors.items[innermost->first_tensor] : NULL;
	return count;
}
