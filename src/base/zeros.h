#ifndef GT_BASE_ZEROS_H
#define GT_BASE_ZEROS_H

#include <stdbool.h>
#include <string.h>

/* Comparing the bytes with themselves, one along, runs at the speed of memcmp. */
static inline bool gt_all_zeros(const char *bytes, size_t size)
{
	return !size || (!bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0);
}

#endif
