/* Structures that begin with their size, as they cross between versions of the SDK. */
#ifndef GT_BASE_SIZED_H
#define GT_BASE_SIZED_H

#include "base/error.h"

#include <errno.h>
#include <string.h>

static inline size_t gt_sized_size(const void *structure)
{
	return structure ? *(const size_t *)structure : 0;
}

/* Copies a caller's structure into ours, where what it lacks is zeroed. Returns 0, EINVAL when it
 * has no size, or E2BIG when it sets a member that ours lacks. */
static inline int gt_sized_take(void *ours, size_t our_size, const void *theirs)
{
	size_t size = gt_sized_size(theirs);

	if (size < sizeof(size))
		return EINVAL;
	for (size_t i = our_size; i < size; i++)
		if (((const char *)theirs)[i])
			return E2BIG;
	memset(ours, 0, our_size);
	memcpy(ours, theirs, GT_MIN(size, our_size));
	return 0;
}

/* Fills as much of a caller's structure as both know, and sets its size to that. */
static inline int gt_sized_give(void *theirs, const void *ours)
{
	size_t size = GT_MIN(gt_sized_size(theirs), gt_sized_size(ours));

	if (size < sizeof(size))
		return EINVAL;
	memcpy(theirs, ours, size);
	*(size_t *)theirs = size;
	return 0;
}

#endif
