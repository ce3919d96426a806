/* Compares bytes whose type nobody recorded as floating-point numbers. */
#ifndef GT_REPLAY_TOLERANCE_H
#define GT_REPLAY_TOLERANCE_H

#include "replay/replay.h"

enum gt_float_type {
	GT_FLOAT_32 = 1 << 0,
	GT_FLOAT_BRAIN_16 = 1 << 1,
	GT_FLOAT_16 = 1 << 2,
	GT_FLOAT_64 = 1 << 3,
};

/* The types of which `size` bytes can be a whole number. */
unsigned gt_tolerance_types(uint64_t size);

/* Those of `types` under which each element is the same, close enough or NaN on both sides. */
unsigned gt_tolerance_check(struct gt_tolerance tolerance, unsigned types, const char *got,
			    const char *expected, size_t size);

#endif
