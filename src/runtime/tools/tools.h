/* The tools of --tool: loading them, their callbacks around calls, and their batches. */
#ifndef GT_RUNTIME_TOOLS_TOOLS_H
#define GT_RUNTIME_TOOLS_TOOLS_H

#include "gputape/tool.h"
#include "runtime/call.h"

extern atomic_bool gt_tools_take_events, gt_tools_take_measurements;

static inline bool gt_tools_want_events(void)
{
	return atomic_load_explicit(&gt_tools_take_events, memory_order_relaxed);
}

static inline bool gt_tools_want_measurements(void)
{
	return atomic_load_explicit(&gt_tools_take_measurements, memory_order_relaxed);
}

/* These queue a copy, from any thread. `size` need not be set, and names may be NULL. */
void gt_tools_event(const struct gputape_event *event);
void gt_tools_measure(const struct gputape_measurement *measurement);

/* The rest is for control/control.c. */

void gt_tools_load(void);
void gt_tools_start(void);
/* Whenever a thread begins to be traced. */
void gt_tools_ensure_thread(void);
/* A bit for each tool that wants callbacks for the function. */
uint16_t gt_tools_wanting(const struct gt_function *function);
/* Makes a traced call between the callbacks. */
void gt_tools_run(struct gt_call *call, struct gt_site *site);
/* Delivers the rest and tells the tools; later calls do nothing. */
void gt_tools_finish(void);
/* Safe in a signal handler, and gives up after a second. */
void gt_tools_deliver_within_limit(bool finish);

#endif
