/* The operators that the calling thread is in, whichever framework runs them. */
#ifndef GT_FRAMEWORKS_OPERATORS_H
#define GT_FRAMEWORKS_OPERATORS_H

#include "base/map.h"
#include "frameworks/places.h"
#include "runtime/operators.h"
#include "runtime/thread.h"
#include "tape/operation.h"

#define GT_NO_SEQUENCE (-1)

struct gt_operator {
	uint64_t key;  /* What the framework ends it by. */
	int64_t start; /* 0 unless it becomes an event. */
	struct gt_operator_label label;
	uint32_t forward;
	uint32_t first_tensor;
	int64_t sequence;
	uint64_t forward_thread;
	uint64_t position; /* In Python, when it began. */
	bool is_built_in;  /* The framework's own code, and not the user's. */
	bool only_allocates;
};

struct gt_torch_cache;

/* Each thread's own. */
struct gt_operators {
	GT_ARRAY(struct gt_operator) open;
	GT_ARRAY(struct gt_launch_tensor) tensors; /* The inputs of those, in a recording. */
	struct gt_channel channel;
	struct gt_places places;
	struct gt_torch_cache *torch;
};

extern __thread struct gt_operators *gt_own_operators;

struct gt_operators *gt_operators_open(void);

/* NULL while the thread's operators are not to be noted. Signals must be deferred from here on. */
static inline struct gt_operators *gt_operators_of_thread(void)
{
	if (GT_UNLIKELY(gt_this_thread.unobserved))
		return NULL;
	return GT_LIKELY(gt_own_operators) ? gt_own_operators : gt_operators_open();
}

static inline struct gt_operator *gt_operator_innermost(const struct gt_operators *operators)
{
	return operators->open.count ? &operators->open.items[operators->open.count - 1] : NULL;
}

/* Finds its place in the program. The caller adds the rest of the label, and its tensors. NULL when
 * out of memory. */
struct gt_operator *gt_operator_push(struct gt_operators *operators, uint64_t key, uint32_t name);
/* The same for one that also becomes an event. */
struct gt_operator *gt_operator_begin(struct gt_operators *operators, uint64_t key, uint32_t name);
void gt_operator_rename(struct gt_operators *operators, struct gt_operator *open, uint32_t name);
/* Ends it and any that are still open inside it. Does nothing if none has the key. */
void gt_operator_end(uint64_t key);

#endif
