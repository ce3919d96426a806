/**
 * @file
 * Switches tracing on and off from inside a program. Only this header is needed, and no library.
 * Without a tracer these calls do nothing.
 *
 * @code
 * for (int step = 0; step < steps; step++) {   // gputape trace --start-disabled -- ./train
 *     if (step == 10)
 *         gputape_start_tracing();
 *     if (step == 13)
 *         gputape_stop_tracing();
 *     train_one_step();
 * }
 * @endcode
 */
#ifndef GPUTAPE_CONTROL_H
#define GPUTAPE_CONTROL_H

#include "markers.h"

/** Switches tracing on for the whole process. Starts and stops do not nest. */
static inline void gputape_start_tracing(void)
{
	if (GPUTAPE_TABLE_HAS_(switch_tracing))
		gputape_markers_()->switch_tracing(1);
}

/** Switches it off. GPU work that was launched before is still traced when it ends. */
static inline void gputape_stop_tracing(void)
{
	if (GPUTAPE_TABLE_HAS_(switch_tracing))
		gputape_markers_()->switch_tracing(0);
}

/** Not 0 when what this thread does now is traced. */
static inline int gputape_is_tracing(void)
{
	return GPUTAPE_TABLE_HAS_(is_tracing) && gputape_markers_()->is_tracing();
}

#endif
