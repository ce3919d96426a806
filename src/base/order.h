/* Comparing numbers, and sorting, searching and keeping the order of a GT_ARRAY. */
#ifndef GT_BASE_ORDER_H
#define GT_BASE_ORDER_H

#include "base/buffer.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Both give -1, 0 or 1, as qsort wants. */
static inline int gt_compare(int64_t a, int64_t b)
{
	return (a > b) - (a < b);
}

/* Keeps the order of signed numbers where only unsigned ones are stored, as in a map. */
static inline uint64_t gt_above_least(int64_t number)
{
	return (uint64_t)number - (uint64_t)INT64_MIN;
}

static inline int gt_compare_unsigned(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

/* The median of an even number of values is this of the middle two, with `low` first. */
static inline int64_t gt_midpoint(int64_t low, int64_t high)
{
	return low + (int64_t)(((uint64_t)high - (uint64_t)low) / 2);
}

/* An empty array's items are NULL, which qsort may not be given. */
#define gt_array_sort(array, compare)                                                              \
	((array)->count ? qsort((array)->items, (array)->count, sizeof(*(array)->items), compare)  \
			: (void)0)

#define gt_array_sort_with(array, compare, context)                                                \
	((array)->count ? qsort_r((array)->items, (array)->count, sizeof(*(array)->items),         \
				  compare, context)                                                \
			: (void)0)

/* How many items have their uint64_t `member` at or below `key`, in an array sorted by it. */
#define gt_array_count_up_to(array, member, key)                                                   \
	((array)->count ? gt_count_up_to(&(array)->items->member, (array)->count,                  \
					 sizeof(*(array)->items), key)                             \
			: 0)

static inline size_t gt_count_up_to(const uint64_t *first_key, size_t count, size_t stride,
				    uint64_t key)
{
	size_t low = 0;

	/* Without a branch, since a replay searches for every word that may be a pointer. */
	for (size_t span = count; span;) {
		size_t half = span / 2;
		const char *middle = (const char *)first_key + (low + half) * stride;
		bool is_below = *(const uint64_t *)middle <= key;

		low += is_below ? half + 1 : 0;
		span = is_below ? span - half - 1 : half;
	}
	return low;
}

/* Opens a place at `index`, for the caller to fill, and returns it or NULL. */
#define gt_array_insert(array, index)                                                              \
	((__typeof__((array)->items))gt_array_insert_bytes(&(array)->items, &(array)->count,       \
							   &(array)->capacity,                     \
							   sizeof(*(array)->items), index))

static inline void *gt_array_insert_bytes(void *items_address, size_t *count, size_t *capacity,
					  size_t item_size, size_t index)
{
	size_t moved = (*count - index) * item_size;
	char *last = gt_array_push_bytes(items_address, count, capacity, item_size);

	if (!last)
		return NULL;
	memmove(last - moved + item_size, last - moved, moved);
	return last - moved;
}

/* Closes the place of the item that `item` points to. */
#define gt_array_remove(array, item)                                                               \
	((void)memmove(item, (item) + 1,                                                           \
		       ((array)->items + --(array)->count - (item)) * sizeof(*(item))))

#endif
