/* Tensors: the blocks that a pool hands out of GPU memory. They are events under `--operators`, and
 * operations in every recording. Any thread may call these, also under a pool's own lock. */
#ifndef GT_RUNTIME_TENSORS_H
#define GT_RUNTIME_TENSORS_H

#include "runtime/operators.h"

struct gt_pool_block {
	uint64_t address, size;
	uint64_t used;	/* The bytes that were asked for; 0 when unknown. */
	uint64_t flags; /* Of enum gt_tensor_flag. */
	int32_t device;
	uint32_t type, name; /* Strings of the tape. A name stands in place of the operator's. */
	uint64_t in_use, reserved; /* The pool's totals afterwards; `reserved` is 0 when unknown. */
};

enum gt_pool_kind {
	GT_POOL_TORCH,
	GT_POOL_NAMED, /* Those that the program describes itself. */
	GT_POOL_CUPY,  /* Gets no events. */
};

enum gt_pool_change {
	GT_POOL_ALLOCATED,
	GT_POOL_FREED,
	GT_POOL_REPLACED, /* Its content lives on in the block that is allocated next. */
	GT_POOL_REFUSED,  /* For want of memory. */
};

static inline bool gt_tensors_wanted(void)
{
	return gt_settings()->record || gt_operators_wanted();
}

/* Say so before another thread can get or free the same block. */
void gt_pool_changed(enum gt_pool_kind pool, enum gt_pool_change change,
		     const struct gt_pool_block *block);

/* Only adds the operation, with the thread's operator and stack. */
void gt_tensor_record(enum gt_pool_change change, const struct gt_pool_block *block);

#endif
