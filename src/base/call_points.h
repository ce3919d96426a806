/* The calls at which tracing starts and stops, as THREAD.SEQUENCE in the call log's numbering. */
#ifndef GT_BASE_CALL_POINTS_H
#define GT_BASE_CALL_POINTS_H

#include "base/buffer.h"

struct gt_call_point {
	uint64_t thread;
	uint64_t sequence;
	bool starts;
};

/* Ordered by thread and sequence; zeroed is empty. */
typedef GT_ARRAY(struct gt_call_point) gt_call_points;

/* Adds a list such as "1.10,2.5". A lone number is a call of thread 1. With `base` 0 the numbers
 * may have C's prefixes; otherwise it is 10. The message does not name the option. */
int gt_call_points_add(gt_call_points *points, const char *list, bool starts, int base,
		       struct gt_error *err);

#endif
