/* Reads memory of this process that another thread may be freeing, or that may not be there. */
#ifndef GT_HOST_STACKS_PEEK_H
#define GT_HOST_STACKS_PEEK_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define GT_PEEK_BLOCK 2048
#define GT_PEEK_BLOCKS 16

/* Zeroed is ready. It keeps copies of what it has read, until gt_peek_reset. */
struct gt_peek {
	bool failed;
	const struct gt_peek *earlier; /* If set, what that one holds is not read again. */
	size_t count;
	uintptr_t addresses[GT_PEEK_BLOCKS];
	char blocks[GT_PEEK_BLOCKS][GT_PEEK_BLOCK];
};

static inline void gt_peek_reset(struct gt_peek *peek)
{
	peek->failed = false;
	peek->count = 0;
}

void gt_peek_safely(struct gt_peek *peek, uintptr_t address, void *out, size_t size);

/* What cannot be read is zeros, and sets `failed`. With no `peek`, it is a plain read. */
static inline void gt_peek_bytes(struct gt_peek *peek, uintptr_t address, void *out, size_t size)
{
	if (peek)
		gt_peek_safely(peek, address, out, size);
	else
		memcpy(out, (const void *)address, size);
}

#define GT_PEEK(type, peek, address)                                                               \
	({                                                                                         \
		type value_;                                                                       \
                                                                                                   \
		gt_peek_bytes(peek, address, &value_, sizeof(value_));                             \
		value_;                                                                            \
	})

static inline uintptr_t gt_peek_word(struct gt_peek *peek, uintptr_t address)
{
	return GT_PEEK(uintptr_t, peek, address);
}

#endif
