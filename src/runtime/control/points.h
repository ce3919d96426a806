/* Numbers threads and their calls, and switches tracing at the calls that the user named. */
#ifndef GT_RUNTIME_CONTROL_POINTS_H
#define GT_RUNTIME_CONTROL_POINTS_H

#include "base/call_points.h"
#include "runtime/thread.h"

/* Before gt_switch_start. Returns whether there are any; `start_off` is set if one waits for a
 * start. */
bool gt_points_start(bool *start_off);

/* Gives the thread its number, at its first call. */
void gt_points_number_thread(struct gt_thread *thread);
void gt_points_reached(struct gt_thread *thread);

/* Numbers an outermost call. */
static inline void gt_points_count(struct gt_thread *thread)
{
	if (GT_UNLIKELY(++thread->sequence == thread->next_point))
		gt_points_reached(thread);
}

/* Names in the tape the points that were never reached. */
void gt_points_finish(void);

#endif
