/* A traced function returns to a thunk, which notes the end of the call and goes on to the true
 * return address. Each return address has a thunk of its own for ever, so it is never lost,
 * whatever the program does with its stacks. One static unwind entry covers them all. Any thread
 * may look one up, without a lock. */
#ifndef GT_HOST_FUNCTIONS_THUNKS_H
#define GT_HOST_FUNCTIONS_THUNKS_H

#define GT_THUNK_SIZE 16
#define GT_THUNK_LIMIT (1 << 19)
/* A thunk's return address lies this far past it, and then the offset of its frame. */
#define GT_THUNKS_SIZE (GT_THUNK_LIMIT * GT_THUNK_SIZE)

#ifndef __ASSEMBLER__
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define GT_THUNK_BUCKETS (2 * GT_THUNK_LIMIT)

#pragma GCC visibility push(hidden)
extern char gt_thunks[2 * GT_THUNKS_SIZE];
extern _Atomic uint32_t gt_thunk_buckets[GT_THUNK_BUCKETS]; /* Offsets of thunks; 0 is none. */

/* In hooks.S: where stubs and thunks jump. */
void gt_hook_enter(void);
void gt_hook_leave(void);
#pragma GCC visibility pop

static inline bool gt_is_thunk(uintptr_t address)
{
	return address - (uintptr_t)gt_thunks < GT_THUNKS_SIZE;
}

/* The bucket of this address's thunk, or the empty one where that belongs. Neighbours in the code
 * are neighbours here, so that few pages and cache lines are used. */
static inline uint32_t gt_thunk_search(uintptr_t address, uint32_t *bucket)
{
	*bucket = (uint32_t)(address >> 2) + (uint32_t)(address >> 16) * 0x9e3779b1u;
	for (;; ++*bucket) {
		uint32_t offset = atomic_load_explicit(
			&gt_thunk_buckets[ *bucket %= GT_THUNK_BUCKETS], memory_order_acquire);

		if (!offset || *(const uintptr_t *)(gt_thunks + GT_THUNKS_SIZE + offset) == address)
			return offset;
	}
}

/* NULL when there is none yet. */
static inline void *gt_thunk_find(uintptr_t address)
{
	uint32_t bucket, offset = gt_thunk_search(address, &bucket);

	return offset ? gt_thunks + offset : (void *)0;
}

/* Before the first thunk is added. False if the program's exceptions could not pass one. */
bool gt_thunks_start(void);
/* One thread at a time. False when there is no room, or no memory may be made executable. */
bool gt_thunk_add(uintptr_t address);
#endif

#endif
