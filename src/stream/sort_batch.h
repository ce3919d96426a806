/* The sorter's in-memory half. */
#ifndef GT_STREAM_SORT_BATCH_H
#define GT_STREAM_SORT_BATCH_H

#include "stream/sorter.h"

#include <stdbool.h>

struct gt_sort_entry {
	struct gt_sort_key key;
	uint32_t offset;
	uint32_t size;
};

static inline bool gt_sort_key_less(struct gt_sort_key a, struct gt_sort_key b)
{
	return a.major != b.major ? a.major < b.major : a.minor < b.minor;
}

/* Stable, and close to linear on what traces hold: stretches that are already nearly in order.
 * `scratch` has room for count / 2 entries. */
void gt_sort_batch(struct gt_sort_entry *entries, size_t count, struct gt_sort_entry *scratch);

#endif
