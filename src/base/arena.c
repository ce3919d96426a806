#include "base/arena.h"

#include "base/error.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK_SIZE ((size_t)32 << 10)

struct gt_arena_block {
	struct gt_arena_block *older;
	size_t size;
	char bytes[];
};

void *gt_arena_alloc(struct gt_arena *arena, size_t size)
{
	if (size > SIZE_MAX / 2)
		return NULL;
	size = (size + 7) & ~(size_t)7;
	if (!arena->newest || arena->newest->size - arena->used < size) {
		size_t room = GT_MAX(size, BLOCK_SIZE);
		struct gt_arena_block *block = calloc(1, sizeof(*block) + room);

		if (!block)
			return NULL;
		*block = (struct gt_arena_block){arena->newest, room};
		*arena = (struct gt_arena){block, 0};
	}
	arena->used += size;
	return arena->newest->bytes + arena->used - size;
}

char *gt_arena_copy(struct gt_arena *arena, const void *bytes, size_t size)
{
	char *copy = gt_arena_alloc(arena, size + 1);

	if (copy && size)
		memcpy(copy, bytes, size);
	return copy;
}

void gt_arena_finish(struct gt_arena *arena)
{
	while (arena->newest) {
		struct gt_arena_block *block = arena->newest;

		arena->newest = block->older;
		free(block);
	}
	arena->used = 0;
}
