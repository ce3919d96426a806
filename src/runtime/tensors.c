#include "runtime/tensors.h"

#include "runtime/control/switch.h"
#include "runtime/operators.h"
#include "runtime/process.h"
#include "runtime/record/host_memory.h"
#include "runtime/record/streams/streams.h"
#include "runtime/settings.h"
#include "stream/event.h"
#include "stream/stack.h"
#include "stream/tensor.h"

#include <errno.h>

static const struct gt_field fields[] = {
	{"flags", GT_ROLE_FLAGS, GT_FIELD_UINT, NULL},
	{"device", GT_ROLE_DEVICE, GT_FIELD_INT, NULL},
	{"bytes", GT_ROLE_BYTES, GT_FIELD_UINT, NULL},
	{"in_use", GT_ROLE_COUNT, GT_FIELD_UINT, NULL},
	{"name", GT_ROLE_NAME, GT_FIELD_STRING, NULL},
	{GT_TENSOR_ADDRESS_KEY, GT_ROLE_ARGUMENT, GT_FIELD_POINTER, NULL},
	{GT_TENSOR_PADDING_KEY, GT_ROLE_ARGUMENT, GT_FIELD_UINT, NULL},
	{GT_TENSOR_RESERVED_KEY, GT_ROLE_ARGUMENT, GT_FIELD_UINT, NULL},
	{GT_TENSOR_TYPE_KEY, GT_ROLE_ARGUMENT, GT_FIELD_STRING, NULL},
	{GT_STACK_PYTHON_KEY, GT_ROLE_ARGUMENT, GT_FIELD_STRING, NULL},
};

#define LAYOUT(pool)                                                                               \
	{                                                                                          \
		.layout = {                                                                        \
			.name = "",                                                                \
			.category = (pool),                                                        \
			.kind = GT_EVENT_ALLOCATION,                                               \
			.flags = GT_EVENT_ON_DEVICE,                                               \
			.field_count = GT_COUNT_OF(fields),                                        \
			.core_count = 5,                                                           \
			.fields = fields                                                           \
		}                                                                                  \
	}

static struct gt_lazy_layout layouts[] = {[GT_POOL_TORCH] = LAYOUT(GT_CATEGORY_TORCH_POOL),
					  [GT_POOL_NAMED] = LAYOUT(GT_CATEGORY_NAMED_POOL)};

/* Strings of the tape. */
struct tensor_label {
	uint32_t owner, stack;
};

static inline struct tensor_label label_of(const struct gt_pool_block *block)
{
	struct gt_operator_label label = gt_operators_wanted() ? gt_allocating_operator_label()
							       : (struct gt_operator_label){0};

	return (struct tensor_label){block->name ? block->name : label.name, label.stack};
}

static void record(enum gt_pool_change change, const struct gt_pool_block *block,
		   struct tensor_label label, int64_t now)
{
	const char *owner = gt_op_string(label.owner), *stack = gt_op_string(label.stack);
	struct gt_op op;

	/* An initialiser would clear every member of the union, which is slow. */
	op.code = change == GT_POOL_ALLOCATED ? GT_OP_TENSOR : GT_OP_TENSOR_FREE;
	op.time = now;
	op.tail = (struct gt_text){0};
	if (change == GT_POOL_ALLOCATED)
		op.tensor = (__typeof__(op.tensor)){block->address,
						    block->size,
						    block->used,
						    block->flags,
						    gt_op_string(block->type),
						    owner,
						    stack,
						    0,
						    0,
						    0};
	else
		op.tensor_free =
			(__typeof__(op.tensor_free)){block->address, block->size, owner, stack};
	gt_record_lock();
	if (change == GT_POOL_ALLOCATED && gt_record_is_host_memory(block->address))
		op.tensor.flags |= GT_TENSOR_SHARED;
	gt_capture_follow(&op);
	gt_record_in_place(&op);
	gt_record_unlock();
}

void gt_tensor_record(enum gt_pool_change change, const struct gt_pool_block *block)
{
	const struct gt_call *call = gt_call_current();

	record(change, block, label_of(block), call ? call->start : gt_now());
}

/* Threads' clocks differ a little, and a reader must see a block's free before its next use. */
static int64_t next_time(int64_t now)
{
	static _Atomic int64_t latest;

	now = GT_MAX(now, atomic_load_explicit(&latest, memory_order_relaxed) + 1);
	atomic_store_explicit(&latest, now, memory_order_relaxed);
	return now;
}

static void write_event(enum gt_pool_kind pool, enum gt_pool_change change,
			const struct gt_pool_block *block, struct tensor_label label, int64_t now)
{
	static const uint16_t flags[] = {[GT_POOL_FREED] = GT_EVENT_FREED,
					 [GT_POOL_REPLACED] = GT_EVENT_FREED,
					 [GT_POOL_REFUSED] = GT_EVENT_FAILED};
	uint64_t values[] = {flags[change],
			     block->device,
			     block->size,
			     block->in_use,
			     label.owner,
			     block->address,
			     block->used ? block->size - block->used : 0,
			     block->reserved,
			     block->type,
			     label.stack};

	now = next_time(now);
	gt_channel_write(&gt_this_thread.calls, gt_head_of(&layouts[pool]), now, now, values, NULL,
			 0);
}

void gt_pool_changed(enum gt_pool_kind pool, enum gt_pool_change change,
		     const struct gt_pool_block *block)
{
	if (!gt_tensors_wanted() || gt_this_thread.unobserved || !gt_thread_start(&gt_this_thread))
		return;
	GT_DEFER_SIGNALS;
	int saved_errno = errno;
	struct tensor_label label = label_of(block);
	int64_t now = gt_now();

	if (pool == GT_POOL_TORCH)
		gt_record_expect_stale_pointers();
	if (pool != GT_POOL_CUPY && gt_operators_wanted() && gt_tracing_on())
		write_event(pool, change, block, label, now);
	if (gt_settings()->record && (change == GT_POOL_ALLOCATED || change == GT_POOL_FREED))
		record(change, block, label, now);
	errno = saved_errno;
}
