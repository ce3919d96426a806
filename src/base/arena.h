#ifndef GT_BASE_ARENA_H
#define GT_BASE_ARENA_H

#include <stddef.h>

/* Allocations that never move and are freed together; zeroed is empty. */
struct gt_arena {
	struct gt_arena_block *newest;
	size_t used;
};

/* Zeroed and aligned to 8 bytes. NULL when out of memory. */
void *gt_arena_alloc(struct gt_arena *arena, size_t size);
/* A copy with a NUL after it. */
char *gt_arena_copy(struct gt_arena *arena, const void *bytes, size_t size);
void gt_arena_finish(struct gt_arena *arena);

#endif
