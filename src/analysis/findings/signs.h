/* Looks names up in signs.def. */
#ifndef GT_ANALYSIS_FINDINGS_SIGNS_H
#define GT_ANALYSIS_FINDINGS_SIGNS_H

#include "stream/catalog.h"

enum gt_sign_sort {
	GT_SIGN_CALL,
	GT_SIGN_RANGE,
	GT_SIGN_FRAME,
	GT_SIGN_WAIT,
	GT_SIGN_KERNEL,
	GT_SIGN_TRIAL,
	GT_SIGN_SORTS
};

struct gt_name_signs {
	uint16_t of[GT_SIGN_SORTS]; /* Plus 1. */
};

/* A cache, indexed by name. Zeroed is empty; free `items`. */
struct gt_signs {
	struct gt_name_signs *items;
	size_t count;
	size_t capacity;
};

/* A set of fixes; of a kernel, its speed-up. 0 for a name that is no sign. */
unsigned gt_sign_of_text(enum gt_sign_sort sort, const char *text);

static inline unsigned gt_sign(struct gt_signs *signs, const struct gt_catalog *catalog,
			       enum gt_sign_sort sort, gt_name name)
{
	struct gt_name_signs *known = gt_array_reach(signs, name);

	if (GT_LIKELY(known && known->of[sort]))
		return known->of[sort] - 1u;
	unsigned sign = gt_sign_of_text(sort, gt_catalog_text(catalog, name).bytes);

	if (known)
		known->of[sort] = (uint16_t)(sign + 1);
	return sign;
}

#endif
