/* When GPU work is timed, and the thread that brings its times into the tape. */
#ifndef GT_RUNTIME_TIMING_H
#define GT_RUNTIME_TIMING_H

#include <stdatomic.h>
#include <stdbool.h>

enum gt_collection {
	GT_COLLECT_ROUTINE, /* Several times a second: write the work that has ended. */
	GT_COLLECT_FINAL,   /* The process is ending: write the rest as unfinished. */
};

/* A back end's source of GPU times. Its functions are called one at a time, unobserved. */
struct gt_timer {
	void (*collect)(enum gt_collection collection);
	/* A --duty window opens or closes. May be NULL. */
	void (*switch_to)(bool on);
};

/* False under --calls-only. */
bool gt_timing_wanted(void);
/* Call this once the vendor's library has started, so that the final collection comes before that
 * library's own exit handlers. Timing begins switched on. */
void gt_timing_add(const struct gt_timer *timer);
/* Call it whenever a thread begins to be traced: the collecting thread ends with the last one. */
void gt_timing_keep(void);

extern atomic_bool gt_timing_paused;

/* Whether work that is queued now should be timed. */
static inline bool gt_timing_on(void)
{
	return !atomic_load_explicit(&gt_timing_paused, memory_order_relaxed);
}

/* Tracing went off or on. Timers stop a while after the first, and run again before the second
 * returns. */
void gt_timing_hold(bool hold);

/* The final collection; later calls do nothing. */
void gt_timing_finish(void);
/* Asks for a routine collection ahead of its time, and does not wait for it. */
void gt_timing_collect_soon(void);
/* A routine collection that is safe in a signal handler, and gives up after half a second. */
void gt_timing_collect_within_limit(void);

#endif
