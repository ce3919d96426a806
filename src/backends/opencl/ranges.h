/* A set of address ranges that do not overlap. The caller owns them, and does the locking. */
#ifndef GT_BACKENDS_OPENCL_RANGES_H
#define GT_BACKENDS_OPENCL_RANGES_H

#include <search.h>
#include <stdbool.h>
#include <stdint.h>

struct gt_cl_range {
	uint64_t address, size;
};

/* Zeroed is empty. */
struct gt_cl_ranges {
	void *root;
};

static inline int gt_cl_range_compare(const void *left, const void *right)
{
	const struct gt_cl_range *a = left, *b = right;

	return (a->address >= b->address + b->size) - (b->address >= a->address + a->size);
}

/* Some range that overlaps this one, or NULL. */
static inline struct gt_cl_range *gt_cl_range_find(const struct gt_cl_ranges *ranges,
						   uint64_t address, uint64_t size)
{
	struct gt_cl_range **found =
		tfind(&(struct gt_cl_range){address, size}, &ranges->root, gt_cl_range_compare);

	return found ? *found : NULL;
}

/* False when it overlaps another, or memory has run out. */
static inline bool gt_cl_range_add(struct gt_cl_ranges *ranges, struct gt_cl_range *range)
{
	struct gt_cl_range **found = tsearch(range, &ranges->root, gt_cl_range_compare);

	return found && *found == range;
}

static inline void gt_cl_range_remove(struct gt_cl_ranges *ranges, const struct gt_cl_range *range)
{
	tdelete(range, &ranges->root, gt_cl_range_compare);
}

#endif
